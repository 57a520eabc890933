PYTHON ?= python3
BIN := .venv/bin
# The demo installs only what hfsweep needs to run. The tools for development come with the first check.
RUNNABLE := .venv/runnable
READY := .venv/installed

.PHONY: demo ui test test-all test-brief test-cluster test-slow test-wheel test-tutorial test-features lint docs reference tables gpu-check cluster cluster-image cluster-down

demo: $(RUNNABLE)
	$(BIN)/hfsweep run sweeps/demo.yaml

ui: $(RUNNABLE)
	$(BIN)/hfsweep ui

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal --durations 10

# Everything. `.ci/run --all` installs the servers that it needs, and runs it.
test-all: $(READY)
	$(MAKE) --keep-going test test-slow test-tutorial test-features test-cluster

# Faults, containers, several hosts, Slurm and the browser: as root, in networks that reach nothing else.
# They often wait, so two groups run side by side.
TOOLS = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hfsweep-ci-tools
export PODMAN_FOLDER ?= $(dir $(TOOLS))hfsweep-podman
ISOLATED = IN_PRIVATE_NAMESPACES=1 PATH="$(abspath $(BIN)):$$PATH:$(TOOLS)/bin" \
	unshare --net --mount sh -c 'ip link set lo up && exec "$$@"' sh
CLUSTER_TESTS = $(ISOLATED) $(BIN)/pytest -m cluster -p no:cacheprovider --durations 10
SERVICES = $(addprefix tests/cluster/test_,slurm.py compose.py lab.py reading.py)

.PHONY: cluster-services cluster-faults test-images
test-cluster: $(READY) $(if $(findstring test_compose,$(ARGS)),test-images)
ifdef ARGS
	$(CLUSTER_TESTS) $(ARGS)
else
	$(MAKE) --jobs 2 --keep-going --output-sync cluster-services cluster-faults
endif

# The builds need the network, which the tests lack. Their layers are kept for the next time.
test-images:
	tests/cluster/images.sh $(PODMAN_FOLDER)

cluster-services: test-images
	$(CLUSTER_TESTS) $(SERVICES)

cluster-faults:
	$(CLUSTER_TESTS) $(addprefix --ignore=,$(SERVICES))

# One of those on a Ray cluster, and one in a browser.
test-brief: $(READY)
	$(CLUSTER_TESTS) -m brief tests/cluster

test-slow: $(READY)
	$(BIN)/pytest -m slow -n 2 --dist worksteal --durations 10

# Two pretrained models, which it downloads. It needs micromamba.
test-features: .venv/features/installed
	.venv/features/bin/python -m pytest -m pretrained tests/orchestrator/test_pretrained.py

.venv/features/installed: tests/features.sh | $(READY)
	tests/features.sh $(abspath $(@D))

test-wheel: $(READY)
	tests/wheel.sh

test-tutorial: $(READY)
	tests/wheel.sh --full

reference: $(READY)
	$(BIN)/python docs/make_reference.py > docs/reference.md

# The tables and figures of results in the README and the manual, from benchmarks/results.
tables: $(READY)
	$(BIN)/python docs/make_tables.py

# The manual as a site, in site/.
docs: .venv/docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(READY)
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

DOCKER_COMPOSE ?= docker compose
WORKERS ?= $(if $(GPU),1,2)
CPUS ?= $(shell $(PYTHON) -c 'import os; print(max(1, os.cpu_count() // $(WORKERS)))')
COMPOSE = HFSWEEP_DEVICE=$(if $(GPU),cuda,cpu) HFSWEEP_WORKER_CPUS=$(CPUS) \
	$(DOCKER_COMPOSE) -f docker/compose.yaml $(if $(GPU),-f docker/compose.gpu.yaml)

cluster-image: docker/.env
	$(COMPOSE) build head

cluster: cluster-image
	$(COMPOSE) up --detach --no-build --wait --scale worker=$(WORKERS)
	@echo 'Ray: http://127.0.0.1:8265   MLflow: http://127.0.0.1:5000'
	@echo 'To submit from this shell: set -a; . docker/.env; set +a'

cluster-down: docker/.env
	$(COMPOSE) down

docker/.env:
	umask 077 && $(PYTHON) -c 'from secrets import token_hex as t; print( \
		f"RAY_AUTH_TOKEN={t(32)}", f"POSTGRES_PASSWORD={t(16)}", \
		"RAY_AUTH_MODE=token", "RAY_ADDRESS=http://127.0.0.1:8265", sep="\n")' > $@.new
	mv $@.new $@

$(RUNNABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/docs: $(RUNNABLE)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[docs]'
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,server]'
	touch $(RUNNABLE) $@
