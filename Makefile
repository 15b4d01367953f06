PYTHON ?= python3
CORES ?= all
CONFIG ?= configs/europarl.yaml
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
GPU_CHECK := $(BIN)/lengthlab gpu-check $(if $(REHEARSE),--rehearse)
SPEED_RECORD := results/gpu-speed$(if $(REHEARSE),-rehearsal).json

.PHONY: install run test test-slow test-all lint docs gpu-check bench bench-gpu bench-scale

install: .venv/installed

.venv/installed: pyproject.toml envs/requirements.txt envs/requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r envs/requirements.txt -r envs/requirements-dev.txt --editable .
	touch $@

run: install
	$(BIN)/snakemake --cores $(CORES)

test: install
	$(PYTEST) -m "not slow" $(PYTEST_ARGS)

test-slow: install
	$(PYTEST) -m slow $(PYTEST_ARGS)

test-all: install
	$(PYTEST) $(PYTEST_ARGS)

docs: install
	$(BIN)/python docs/config_tables.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

gpu-check: install
	$(GPU_CHECK) --tests --out results/gpu-$(if $(REHEARSE),rehearsal,check).json

# The allocator settings are those of the workflow's jobs, and hold for the peers too.
bench: export MALLOC_MMAP_THRESHOLD_ = 33554432
bench: export MALLOC_TRIM_THRESHOLD_ = 268435456
bench: install
	$(BIN)/pip install --quiet -r envs/requirements-bench.txt
	$(BIN)/python benchmarks/speed.py $(if $(MIRROR),--mirror "$(MIRROR)")
	$(BIN)/python benchmarks/limits.py

bench-gpu: install
	$(BIN)/python benchmarks/prepared.py "$(CONFIG)"
	$(GPU_CHECK) --speed-only --config "$(CONFIG)" --out $(SPEED_RECORD)
	$(BIN)/python benchmarks/table.py $(SPEED_RECORD)

bench-scale: install
	$(BIN)/python benchmarks/preparation.py
