.PHONY: bench

# `make bench ONLY=request,loops` runs those sections alone.
bench:
	scripts/install-prerequisites test php-amqp
	scripts/build debian
	bench/run $(ONLY)
