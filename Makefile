PYTHON ?= python3
BIN := .venv/bin

unexport PYTHONDONTWRITEBYTECODE  # the tests start evo many times

.PHONY: demo test lint

# A real search on Ray, on a table that scikit-learn bundles. Each call makes a new folder in runs/.
demo: .venv/base
	$(BIN)/evo run configs/breast-cancer.yaml

# More processes than cores, since the tests of faults mostly wait. tests/conftest.py sets the order.
test: .venv/dev
	$(BIN)/pytest -q --numprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@
