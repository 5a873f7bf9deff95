PYTHON ?= python3
BIN := .venv/bin

unexport PYTHONDONTWRITEBYTECODE  # the tests start evo many times

.PHONY: demo test test-slow test-deployments lint reference

# A real search on Ray, on a made-up table with IDs and remarks. Each call makes a new folder in runs/.
demo: .venv/base
	$(BIN)/evo run generator:orders

# tests/conftest.py sets the order. A file's tests stay in one process, where they can share a Ray.
PYTEST := $(BIN)/pytest -q --dist loadfile --no-loadscope-reorder

test: .venv/dev
	$(PYTEST) --numprocesses 3 -m "not slow"

# Faults, clusters and browsers. More processes than cores, since these mostly wait.
test-slow: .venv/dev
	$(PYTEST) --numprocesses 4 -m slow

# Several hosts, the autoscaler, Slurm and the image, for real. It needs root and takes about 10 minutes.
test-deployments: .venv/dev
	$(BIN)/python -m tests.deployments

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/dev
	$(BIN)/python docs/reference/generate.py

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@
