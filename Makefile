PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
VIDEO ?= build/demo.mp4
TOOLS := $(VENV)/.tools
TEST_MODULES := tests/clients/node_modules sdk/typescript/node_modules
PEERS := build/bench/peers
LINTED_BY_NPM := sdk/typescript tools/dashboard

# Tests start many processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-heavy test-cluster test-on-services services-up services-down
.PHONY: simulate chaos chaos-cluster fuzz lint bench bench-peers constraints

demo: $(VENV)/.base $(if $(filter build/demo.mp4,$(VIDEO)),build/demo.mp4)
	$(BIN)/fragline run --realtime -- "$$VIDEO"
export VIDEO

# Three even on two cores, as many tests wait on a stream or a timeout.
test: $(TOOLS) $(TEST_MODULES)
	$(BIN)/pytest -q -n 3 -m 'not heavy' $(ARGS)

test-heavy: $(TOOLS) $(TEST_MODULES)
	$(BIN)/pytest -q -n 2 -m heavy $(ARGS)

test-on-services: services-up $(TEST_MODULES)
	$(BIN)/pytest -q --cluster -n 3 \
	  -m 'not outage and not embedded_only and (not heavy or on_cluster_too)' $(ARGS)

# Outages stop the services that all tests share, so they come last, and one at a time.
test-cluster: test-on-services
	$(BIN)/pytest -q --cluster -m outage

simulate: $(TOOLS)
	$(BIN)/python -m tests.system.simulation $(ARGS)

chaos: $(TOOLS)
	$(BIN)/python -m tests.system.chaos $(ARGS)

chaos-cluster: services-up
	$(BIN)/python -m tests.system.chaos --cluster $(ARGS)

fuzz: $(TOOLS)
	$(PIP_INSTALL) -e '.[fuzz]'
	$(BIN)/python -m tests.system.fuzz $(ARGS)

services-up services-down: services-%: $(TOOLS)
	$(BIN)/python -m services $*

lint: $(TOOLS) $(LINTED_BY_NPM:=/node_modules)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	for each in $(LINTED_BY_NPM); do (cd $$each && npm run --silent check) || exit; done

bench: $(TOOLS)
	$(BIN)/python -m bench $(ARGS)

# A peer whose installer is missing is left out, and shows as not measured.
bench-peers:
	mkdir -p $(PEERS)
	-GOBIN=$(CURDIR)/$(PEERS) go install github.com/tus/tusd/v2/cmd/tusd@v2.9.1
	-npm install --silent --no-package-lock --prefix $(PEERS) @tus/server@2.4.7 @tus/file-store@2.1.2
	$(PYTHON) -m venv $(PEERS)/dbos
	$(PEERS)/dbos/bin/pip install --quiet dbos==3.9.0
	$(PYTHON) -m venv $(PEERS)/scenedetect
	$(PEERS)/scenedetect/bin/pip install --quiet scenedetect==0.7.3 opencv-python-headless
	$(PYTHON) -m venv $(PEERS)/deface
	$(PEERS)/deface/bin/pip install --quiet deface==1.5.0 onnx onnxruntime

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet '.[test,lint,fuzz]'
	build/pins/bin/pip freeze --exclude fragline > constraints.txt

# Without npm, the tests that need these are skipped.
%/node_modules: %/package.json
	if command -v npm >/dev/null; then \
	  cd $* && npm install --silent --no-package-lock --ignore-scripts && touch node_modules; \
	fi

build/demo.mp4: examples/make_clip.py | $(VENV)/.base
	mkdir -p build
	$(BIN)/python examples/make_clip.py $@

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fragline needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP_INSTALL) -e .
	touch $@

$(TOOLS): pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP_INSTALL) -e '.[test,lint]'
	touch $@ $(VENV)/.base
