PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: demo ui test test-cluster lint gpu-check cluster cluster-down

demo: $(READY)
	$(BIN)/hfsweep run sweeps/quickstart.yaml

ui: $(READY)
	$(BIN)/hfsweep ui

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal

# Faults, the Compose topology and the browser; docs/cluster.md lists what these need.
test-cluster: $(READY)
	$(BIN)/pytest -m cluster

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(READY)
	$(BIN)/pytest -m gpu
	$(BIN)/hfsweep bench --only train --device cuda
	$(BIN)/hfsweep bench --only train --device cuda --precision bf16

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,server]'
	touch $@
