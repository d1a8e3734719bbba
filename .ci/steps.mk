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

# Each of these suites fills two cores. Only the outages, which mostly wait, run beside another.
test-on-services: programs lint distributions
test: test-on-services
test-heavy: test
