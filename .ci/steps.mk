# What .ci/run does, and in which order. Steps that do not wait for each other run side by side.
include Makefile

# pip would take a minute over the same pins.
PIP_INSTALL := $(PIP_INSTALL) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt

.PHONY: everything programs distributions versions
everything: lint distributions versions test-cluster test test-heavy

programs:
	bash .ci/install-programs ffmpeg chromium espeak-ng pgbouncer curl jq openssl exiftool

distributions: $(TOOLS)
	bash .ci/check-wheel

versions: $(TOOLS)
	bash .ci/check-versions newest
	bash .ci/check-versions lowest

# On the services, only the tests of the seams, of locks and leases, and of every route.
test-on-services: ARGS = tests/system/cluster tests/unit/store tests/features/custody tests/system/upgrades tests/system/processes \
  tests/features/recordings/test_ordinary_mp4.py tests/features/telemetry tests/features/clips \
  tests/features/models/test_findings.py tests/features/models/test_order.py tests/features/models/test_rollouts.py \
  tests/unit/scheduler/test_attempts.py tests/features/ingest/test_fragments.py \
  $(addprefix tests/features/control/test_,batches.py callbacks.py concurrency.py) \
  $(addprefix tests/features/api/test_,limits.py people.py route_table.py) tests/features/sharing

# Each suite fills two cores. Side by side on a slow machine, they starve each other into timeouts.
test-on-services: programs lint distributions versions
test: test-cluster
test-heavy: test
