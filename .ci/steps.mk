# What .ci/run does, and in which order. Steps that do not wait for each other run side by side.
include Makefile

# pip would take a minute over the same pins.
PIP_INSTALL := $(PIP_INSTALL) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt

.PHONY: everything programs distributions
everything: lint distributions test-cluster test test-heavy

programs:
	bash .ci/install-programs ffmpeg chromium espeak-ng

distributions: $(TOOLS)
	bash .ci/check-wheel

# Each suite fills two cores. Side by side on a slow machine, they starve each other into timeouts.
test-on-services: programs lint distributions
test: test-cluster
test-heavy: test
