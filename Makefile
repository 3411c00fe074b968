PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test test-long lint test-versions test-lowest test-newest

demo: .venv/core
	$(BIN)/recourse demo

test: .venv/dev
	$(BIN)/pytest -n 2 -m "not long"

test-long: .venv/dev
	$(BIN)/pytest -n 2 -m long

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-versions: test-lowest test-newest

# Each "name>=version" of pyproject.toml becomes a pin.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' > .venv-lowest/floors.txt
	.venv-lowest/bin/pip install -q -c .venv-lowest/floors.txt -e ".[dev]"
	.venv-lowest/bin/pytest -n 2

test-newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install -q -e ".[dev]"
	.venv-newest/bin/pytest -n 2

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/core
