PYTHON ?= python3
BIN := .venv/bin
# The folder with the public data sets; see docs/benchmarks.md.
DATA ?=
WITH_DATA := $(if $(DATA),--data $(DATA))
HELD_OUT := benchmarks/data/held-out

.PHONY: demo test lint docs train bench bench-peer bench-postgres stress

demo: .venv/.base
	$(BIN)/user-memory demo

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.base
	$(BIN)/python docs/make_reference.py > docs/commands.md
	$(BIN)/python docs/make_api.py > docs/api.md

# One core for each base model. It needs DATA, for the real messages in its folder real/.
train: .venv/.train
	$(BIN)/python -m training.gate $(WITH_DATA)
	$(BIN)/python -m training.graphs
	$(MAKE) --jobs 2 train-english train-multilingual

TRAIN = $(BIN)/python -m training.train $(WITH_DATA)

train-english:
	$(TRAIN) --base english --task pairs
	$(TRAIN) --base english --task pairs --refine --epochs 1 --rate 6e-4
	$(TRAIN) --base english --task pairs --refine --epochs 1 --steps 300 --rate 4e-4 --seed 1
	$(TRAIN) --base english --task messages --steps 876
	$(TRAIN) --base english --task messages --refine --epochs 2 --rate 8e-4 --seed 1

train-multilingual:
	$(TRAIN) --base multilingual --task pairs
	$(TRAIN) --base multilingual --task pairs --refine --epochs 1 --rate 6e-4
	$(TRAIN) --base multilingual --task messages --steps 629
	$(TRAIN) --base multilingual --task messages --refine --epochs 1 --steps 85 --rate 4e-4 --seed 2

bench: .venv/.dev
	$(BIN)/python benchmarks/note_recall.py --lives $(HELD_OUT)/lives $(WITH_DATA)
	$(BIN)/python benchmarks/consolidation_quality.py $(WITH_DATA)
	$(BIN)/python benchmarks/consolidation_quality.py --model multilingual $(HELD_OUT)/lives
	$(BIN)/python benchmarks/extraction.py --chats $(HELD_OUT)/chats.txt $(WITH_DATA)
	$(BIN)/python benchmarks/extraction.py --chats $(HELD_OUT)/chats.txt --reader multilingual
	$(BIN)/python benchmarks/fit_message_ranker.py
ifneq ($(DATA),)
	$(BIN)/python benchmarks/locomo_recall.py $(WITH_DATA)
endif
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/hooks.py
	$(BIN)/python benchmarks/consolidation_speed.py
	$(BIN)/python benchmarks/extraction.py --speed 10000 $(WITH_DATA)
	$(BIN)/python benchmarks/history_scale.py
	$(BIN)/python -m benchmarks.imports
	$(BIN)/python benchmarks/concurrency.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python -m benchmarks.page

bench-peer: .venv/.base
	$(BIN)/python benchmarks/peer.py --venv .venv/peer $(WITH_DATA)

bench-postgres: .venv/.dev
	$(BIN)/python -m benchmarks.postgres_scale

stress: .venv/.dev
	for store in files postgres; do \
	    $(BIN)/python -m benchmarks.stress --store $$store --writers 32 --kills 10000 || exit; \
	done

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[all]" --group dev
	touch $@

.venv/.train: .venv/.base
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group train
	touch $@
