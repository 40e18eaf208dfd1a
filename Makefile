PYTHON ?= python3
VENV ?= .venv
# PyTorch gets an environment of its own: the other tests must pass without it, and it would slow the benchmark's baseline.
MODELS_VENV ?= .venv-models
OLDEST_VENV ?= .venv-oldest
TORCH ?= torch
CONFIG ?= configs/bert.yaml
DATA ?= $(or $(CHUNKER_TEST_DATA),../shared/data)
SLOW_TESTS = $(addprefix tests/,$(addsuffix .py,jobs/test_interruptions jobs/test_nodes jobs/test_slurm remote/test_s3 remote/test_urls test_public_data test_limits test_packaging))
QUICK_TESTS = --ignore tests/models $(addprefix --ignore ,$(SLOW_TESTS))

.PHONY: run test test-slow test-models test-oldest lint bench picture clean

run: $(VENV)/.run
	$(VENV)/bin/chunker run $(CONFIG)

test: $(VENV)/.dev
	$(VENV)/bin/pytest -n auto --dist loadfile $(QUICK_TESTS)

test-slow: $(VENV)/.dev
	$(VENV)/bin/pytest -n auto --dist loadfile $(SLOW_TESTS)

test-models: $(MODELS_VENV)/.models
	$(MODELS_VENV)/bin/pytest tests/models

test-oldest: $(OLDEST_VENV)/.oldest
	$(OLDEST_VENV)/bin/pytest -n auto --dist loadfile $(QUICK_TESTS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.dev
	$(VENV)/bin/python -m compileall -q chunker  # as an installed copy is, and the recipe's libraries are
	$(VENV)/bin/python benchmarks/chunking.py $(DATA) $(ARGS)

picture: $(VENV)/.run
	$(VENV)/bin/python docs/picture.py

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

$(OLDEST_VENV)/.oldest: pyproject.toml tests/oldest.txt
	$(PYTHON) -m venv $(OLDEST_VENV)
	$(OLDEST_VENV)/bin/pip install --quiet --constraint tests/oldest.txt --editable '.[convert,test]'
	touch $@
