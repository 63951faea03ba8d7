.PHONY: chaos valgrind

# `make chaos SEED=7` repeats a run's faults and messages. `CLIENT=hasty` has to fail.
chaos:
	scripts/install-prerequisites test
	scripts/build
	chaos/run $(if $(SEED),--seed=$(SEED)) $(if $(CLIENT),--client=$(CLIENT))

valgrind:
	scripts/install-prerequisites test valgrind
	scripts/build debian
	chaos/valgrind
