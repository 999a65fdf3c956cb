# Each target sets up the environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
HTA := benchmarks/.work/hta
TYPESCRIPT := typescript@5.9.3
TSC := .venv/node/node_modules/.bin/tsc

.PHONY: demo test test-gpu check-install lint docs bench

# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

demo: .venv/demo.ready
	$(BIN)/torchwhy run examples/train.py

test: .venv/dev.ready
	$(BIN)/pytest -q -n 2 -m "not alone"
	$(BIN)/pytest -q -m alone

# Needs CUDA, so it runs in the Python that has your own torch: make test-gpu PYTHON=...
test-gpu:
	$(PYTHON) -c "import sys, torch; sys.exit(not torch.cuda.is_available() and 'This Python has no CUDA.')"
	$(PYTHON) -m pip install -q -e '.[dev]'
	JOB_DEVICE=cuda $(PYTHON) -m pytest -q tests/record/test_same_behaviour.py tests/test_cuda.py tests/test_faults.py tests/test_lab.py
	$(PYTHON) benchmarks/gains.py

check-install: .venv/dev.ready
	scripts/check_install.sh $(BIN)/python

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
	$(BIN)/python benchmarks/commands.py --rivals $(HTA)/bin/python
	$(BIN)/python benchmarks/scale.py --hta $(HTA)/bin/python
	for name in growth report gains recorder generation diff tune; do $(BIN)/python benchmarks/$$name.py || exit; done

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
	$(HTA)/bin/pip install -q HolisticTraceAnalysis==0.5.0 'pandas>=2,<3' gpu-idle==0.1.0 torch-tb-profiler==0.4.3
	touch $@
