PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
PIP = $(VENV)/bin/pip install --quiet

.PHONY: setup demo test test-unit test-slow lint accuracy
setup: $(VENV)/.interfaces

demo: setup
	$(VENV)/bin/omega demo --out out/demo

test: $(VENV)/.test lint
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test-unit: $(VENV)/.test
	$(VENV)/bin/python -m pytest -m 'unit and not slow'

test-slow: $(VENV)/.test
	$(VENV)/bin/python -m pytest -m slow

accuracy: $(VENV)/.test
	$(VENV)/bin/python -m benchmarks.accuracy $(ARGS)

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy

$(VENV)/.packages: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip tomli
	nvidia-smi >/dev/null 2>&1 || $(PIP) torch --index-url https://download.pytorch.org/whl/cpu --retries 1 2>/dev/null || echo "Taking PyTorch from PyPI, with CUDA"
	$(VENV)/bin/python -c "import tomli; print(*tomli.load(open('pyproject.toml', 'rb'))['build-system']['requires'], sep='\n')" >$(VENV)/build.txt
	$(PIP) --requirement $(VENV)/build.txt
	$(PIP) --no-build-isolation --editable '.[ros]'
	touch $@

$(VENV)/.interfaces: $(VENV)/.packages CMakeLists.txt $(wildcard msg/* srv/*)
	$(VENV)/bin/python scripts/build_interfaces.py
	touch $@

$(VENV)/.test: $(VENV)/.interfaces
	$(PIP) --no-build-isolation --editable '.[ros,train,lerobot,test]'
	$(PIP) tensorrt-rtx-cu13-libs tensorrt-rtx-cu13-bindings
	touch $@
