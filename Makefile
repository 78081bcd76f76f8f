PYTHON ?= python3
BIN := .venv/bin
# The folder with the public data sets; see docs/benchmarks.md.
DATA ?=
WITH_DATA := $(if $(DATA),--data $(DATA))

.PHONY: demo test lint docs bench bench-peer bench-postgres stress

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

bench: .venv/.base
	$(BIN)/python benchmarks/note_recall.py $(WITH_DATA)
	$(BIN)/python benchmarks/consolidation_quality.py $(WITH_DATA)
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/history_scale.py
ifneq ($(DATA),)
	$(BIN)/python benchmarks/fit_message_ranker.py $(WITH_DATA)
	$(BIN)/python benchmarks/locomo_recall.py $(WITH_DATA)
	$(BIN)/python benchmarks/extraction.py $(WITH_DATA)
endif

bench-peer: .venv/.base
	$(BIN)/python benchmarks/peer.py --venv .venv/peer $(WITH_DATA)

bench-postgres: .venv/.dev
	$(BIN)/python -m benchmarks.postgres_scale

stress: .venv/.dev
	$(BIN)/python -m benchmarks.stress --store files
	$(BIN)/python -m benchmarks.stress --store postgres

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[all]" --group dev
	touch $@
