.PHONY: build test matrix lint demo chaos valgrind clean

VB_STACK ?= forky
# On the conda stack, FPM and Apache are the machine's and load its build.
build_for_stack = scripts/build $(VB_STACK) $(if $(filter conda,$(VB_STACK)),debian)

build:
	scripts/install-prerequisites build
	cargo build --release --locked --workspace

test matrix: lint
	cargo test --locked --workspace --exclude vorpal_bunny
	scripts/build
	scripts/suite $(if $(filter matrix,$@),--matrix)

lint:
	scripts/install-prerequisites test
	scripts/lint

demo:
	scripts/install-prerequisites demo
	scripts/build debian
	VB_STACK=debian scripts/sandbox php scripts/demo.php

# `make chaos ONLY=consuming` runs that campaign alone, and `ONLY=hasty` has to fail. `SEED=7` repeats a run's faults.
chaos:
	scripts/install-prerequisites test
	$(build_for_stack)
	for name in $(or $(ONLY),publishing consuming delays requests symfony laravel); do scripts/chaos --campaign=$$name $(SEED:%=--seed=%) || exit; done

valgrind: export VB_STACK = debian
valgrind:
	scripts/install-prerequisites test valgrind
	scripts/build debian
	for tests in publishing deferred consuming gateway faults tls; do scripts/valgrind php-tests/$$tests || exit; done

clean:
	rm -rf target crates/*/fuzz/target dist

-include bench/*.mk packaging/*.mk
