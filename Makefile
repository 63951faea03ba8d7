.PHONY: build test lint demo clean

build:
	scripts/install-prerequisites build
	cargo build --release --locked --workspace

test: lint
	cargo test --locked -p vorpal-bunny-client -p vorpal-bunny-gateway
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
	rm -rf target fuzz/target dist

-include bench/*.mk packaging/*.mk chaos/*.mk
