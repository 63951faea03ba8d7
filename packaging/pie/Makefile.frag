workspace = $(srcdir)/../..
CARGO_TARGET_DIR ?= $(top_builddir)/build/target

# Real prerequisites, so that `sudo make install` finds nothing to do and needs no cargo.
modules/vorpal_bunny.so: Makefile $(shell find $(workspace)/src $(workspace)/crates/*/src $(workspace)/Cargo.lock)
	PHP_CONFIG=$(PHP_CONFIG) $(srcdir)/../cargo-build --package vorpal_bunny --target-dir $(CARGO_TARGET_DIR)
	cp $(CARGO_TARGET_DIR)/release/libvorpal_bunny.so $@
