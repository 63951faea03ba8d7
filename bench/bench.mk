.PHONY: bench

# `make bench ONLY=request,loops` runs those sections alone.
bench:
	scripts/install-prerequisites test php-amqp
	scripts/build $(or $(VB_STACK),forky) $(if $(filter conda,$(VB_STACK)),debian)
	bench/run $(ONLY)
