.PHONY: bench

# `make bench ONLY=request,loops` runs those sections alone.
bench:
	scripts/install-prerequisites test php-amqp
	$(build_for_stack)
	bench/run $(ONLY)
