PYTHON ?= python3
BIN := .venv/bin
# The folder with the public data sets; see docs/benchmarks.md.
DATA ?=

.PHONY: demo test lint docs bench

demo: .venv/.base
	$(BIN)/user-memory demo

test: .venv/.dev
	$(BIN)/pytest -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.base
	$(BIN)/python docs/make_reference.py > docs/commands.md

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[all]" --group dev
	touch $@
