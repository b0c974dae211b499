PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-demo
	$(BIN)/python -m dask_frf.demo

test: .venv/has-test
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the package with one of its extras.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
