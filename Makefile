# Each target sets up the environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
HTA := benchmarks/.work/hta
TYPESCRIPT := typescript@5.9.3
TSC := .venv/node/node_modules/.bin/tsc

.PHONY: demo test lint docs bench

demo: .venv/demo.ready
	$(BIN)/torchwhy run examples/train.py

test: .venv/dev.ready
	$(BIN)/pytest -q -n 2 -m "not alone"
	$(BIN)/pytest -q -m alone

lint: .venv/dev.ready $(TSC)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(TSC)

docs: .venv/dev.ready
	$(BIN)/python scripts/write_docs.py

bench: .venv/dev.ready $(HTA)/ready
	$(BIN)/python benchmarks/speed.py --hta $(HTA)/bin/python
	$(BIN)/python benchmarks/gains.py
	$(BIN)/python benchmarks/recorder.py
	$(BIN)/python benchmarks/report.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(TORCH) -e .
	touch $@

.venv/dev.ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(TORCH) -e '.[dev]'
	touch $@

# Only to check the types of the report's scripts, which run as they are written.
$(TSC): | $(BIN)/python
	npm install --silent --no-audit --no-fund --prefix .venv/node $(TYPESCRIPT)

$(HTA)/ready:
	$(PYTHON) -m venv $(HTA)
	$(HTA)/bin/pip install -q HolisticTraceAnalysis==0.5.0 'pandas>=2,<3'
	touch $@
