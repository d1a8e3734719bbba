PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
VIDEO ?= build/demo.mp4
SDK := $(patsubst %/package.json,%/node_modules,$(wildcard sdk/typescript/package.json))

.PHONY: compiled demo test test-heavy test-cluster services-up services-down lint bench constraints

demo: $(VENV)/.base $(if $(filter build/demo.mp4,$(VIDEO)),build/demo.mp4)
	$(BIN)/fragline run --realtime -- "$$VIDEO"
export VIDEO

# Three even on two cores, as many tests wait on a stream or a timeout.
test: compiled tests/clients/node_modules
	$(BIN)/pytest -q -n 3 -m 'not heavy' $(ARGS)

test-heavy: compiled tests/clients/node_modules $(SDK)
	$(BIN)/pytest -q -n 2 -m heavy $(ARGS)

# Outages stop the services that all tests share, so they come last, and one at a time.
test-cluster: compiled services-up tests/clients/node_modules $(SDK)
	$(BIN)/pytest -q --cluster -n auto --maxprocesses 4 \
	  -m 'not outage and not embedded_only and (not heavy or on_cluster_too)' $(ARGS)
	$(BIN)/pytest -q --cluster -m outage

# Tests start many processes, and with PYTHONDONTWRITEBYTECODE each would compile the source anew.
compiled: $(VENV)/.test
	$(BIN)/python -m compileall -q --invalidation-mode checked-hash \
	  api fragline ingest scheduler stepruntime store windower

services-up services-down: services-%: $(VENV)/.test
	$(BIN)/python -m services $*

lint: $(VENV)/.test $(VENV)/.lint $(SDK)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	if [ -d "$(SDK)" ]; then cd $(dir $(SDK)). && npm run --silent check; fi

bench: $(VENV)/.test
	$(BIN)/python -m bench $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet '.[test,lint]'
	build/pins/bin/pip freeze --exclude fragline > constraints.txt

# Without npm, the tests that need these are skipped.
%/node_modules: %/package.json
	if command -v npm >/dev/null; then \
	  cd $* && npm install --silent --no-package-lock --ignore-scripts && touch node_modules; \
	fi

build/demo.mp4: examples/make_clip.py | $(VENV)/.base
	mkdir -p build
	$(BIN)/python examples/make_clip.py $@

$(VENV)/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fragline needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(PIP_INSTALL) -e '.[$*]'
	touch $@
