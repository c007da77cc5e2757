PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: demo test lint docs bench

demo: $(VENV)/.has-base
	$(BIN)/trustsql demo

test: $(VENV)/.has-dev
	$(BIN)/pytest -n auto --dist loadgroup --no-loadscope-reorder

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-dev
	$(BIN)/python -m docs.build

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(NAMES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.has-base

$(VENV)/.has-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,bench]'
	touch $@ $(VENV)/.has-dev $(VENV)/.has-base
