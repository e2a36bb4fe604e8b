PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-services lint docs

run: .venv/runtime
	$(BIN)/cgda run --fold med

# A process a core is faster than threads on networks this small.
test: .venv/development
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# Ray, an S3 server and an MLflow server, all on loopback.
test-services: .venv/services
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m services tests/scale

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/runtime
	$(BIN)/python -m cgda.config.pages docs/parameters.md

.venv/runtime: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit("cgda needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

.venv/development: .venv/runtime requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv/services: .venv/development requirements-services.txt
	$(BIN)/pip install --quiet -r requirements-services.txt
	touch $@
