PYTHON ?= python3
VENV ?= .venv
# PyTorch gets an environment of its own: the other tests must pass without it, and it would slow the benchmark's baseline.
MODELS_VENV ?= .venv-models
OLDEST_VENV ?= .venv-oldest
OLDEST_TRANSFORMERS = $(MODELS_VENV)/oldest-transformers
TORCH ?= torch
CONFIG ?= configs/bert.yaml
DATA ?= $(or $(CHUNKER_TEST_DATA),../shared/data)
# Where Python writes no bytecode, each command would otherwise compile the package anew.
COMPILE = -m compileall -q chunker
QUICK_TESTS = -n auto --dist worksteal --ignore tests/models -m "not slow"

.PHONY: run test test-slow test-models test-oldest lint bench picture clean

run: $(VENV)/.run
	$(VENV)/bin/chunker run $(CONFIG)

test: $(VENV)/.dev
	$(VENV)/bin/python $(COMPILE)
	$(VENV)/bin/pytest $(QUICK_TESTS)

test-slow: $(VENV)/.dev
	$(VENV)/bin/python $(COMPILE)
	$(VENV)/bin/pytest -n 3 --dist loadfile --ignore tests/models -m slow  # they often wait, so more than the cores

test-models: $(MODELS_VENV)/.models $(OLDEST_TRANSFORMERS)/.installed
	$(MODELS_VENV)/bin/python $(COMPILE)
	$(MODELS_VENV)/bin/pytest tests/models
	# The newer huggingface-hub announces a plugin for pytest that the older one lacks.
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(abspath $(OLDEST_TRANSFORMERS)) \
		$(MODELS_VENV)/bin/pytest tests/models/test_kinds_of_model.py

test-oldest: $(OLDEST_VENV)/.oldest
	$(OLDEST_VENV)/bin/python $(COMPILE)
	$(OLDEST_VENV)/bin/pytest $(QUICK_TESTS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.dev
	$(VENV)/bin/python $(COMPILE)
	$(VENV)/bin/python benchmarks/chunking.py $(DATA) $(ARGS)

picture: $(VENV)/.dev $(MODELS_VENV)/.models
	PATH="$(abspath $(MODELS_VENV))/bin:$$PATH" $(VENV)/bin/python docs/picture.py

clean:
	rm -rf $(VENV) $(MODELS_VENV) $(OLDEST_VENV) out dist

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@

$(MODELS_VENV)/.models: pyproject.toml
	$(PYTHON) -m venv $(MODELS_VENV)
	$(MODELS_VENV)/bin/pip install --quiet '$(TORCH)' --editable '.[models]'
	touch $@

$(OLDEST_TRANSFORMERS)/.installed: tests/models/oldest.txt | $(MODELS_VENV)/.models
	rm -rf $(@D)
	$(MODELS_VENV)/bin/pip install --quiet --no-deps --target $(@D) --requirement $<
	touch $@

$(OLDEST_VENV)/.oldest: pyproject.toml tests/oldest.txt
	$(PYTHON) -m venv $(OLDEST_VENV)
	$(OLDEST_VENV)/bin/pip install --quiet --constraint tests/oldest.txt --editable '.[convert,documents,onnx,server,test]'
	touch $@
