.PHONY: build test lint demo clean

build:
	scripts/install-prerequisites build
	cargo build --release --locked --workspace

test: lint
	cargo test --locked --workspace --exclude vorpal_bunny
	scripts/build
	scripts/php-tests

lint:
	scripts/install-prerequisites test
	scripts/lint

demo:
	scripts/install-prerequisites demo
	scripts/build debian
	VB_STACK=debian scripts/sandbox php scripts/demo.php

clean:
	rm -rf target crates/*/fuzz/target dist

-include bench/*.mk packaging/*.mk chaos/*.mk
