PYTHON ?= python3
BIN := .venv/bin
# Where a proxy signs the package index, only the system's certificates know it.
UV := $(BIN)/uv --system-certs

.PHONY: demo test lint lock install
.DELETE_ON_ERROR:

demo: install
	$(BIN)/protem demo

test: install
	@# The tests start hundreds of processes, which may be set not to write bytecode.
	@$(BIN)/python -m compileall -q protem
	$(BIN)/pytest -n 3 --dist loadfile $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Keeps the versions that still fit. To move them on: make lock LOCK_ARGS=--upgrade
lock: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --extra postgres --extra mcp --group dev --universal \
		--python $(BIN)/python --python-version 3.11 --no-header --no-annotate --quiet \
		--output-file requirements.lock $(LOCK_ARGS)

install: .venv/.installed

.venv/.installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --compile-bytecode --quiet \
		--requirements requirements.lock --editable '.[postgres,mcp]'
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"Protem needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.14'
