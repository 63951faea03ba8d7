.PHONY: chaos valgrind

# `make chaos SEED=7` repeats a run's faults and messages. `CLIENT=hasty` has to fail.
chaos:
	scripts/install-prerequisites test
	scripts/build
	chaos/run $(if $(SEED),--seed=$(SEED)) $(if $(CLIENT),--client=$(CLIENT))

# Memcheck takes a hash inside ring for uninitialised, and with it every TLS key and record.
valgrind:
	scripts/install-prerequisites test valgrind
	scripts/build debian
	for tests in publishing deferred consuming gateway faults; do chaos/valgrind php-tests/$$tests || exit; done
	VALGRIND_OPTS=--undef-value-errors=no chaos/valgrind php-tests/tls
