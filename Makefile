# The first of these that runs. Any from 3.11 to 3.13 will do, as in `make test PYTHON=python3.13`.
PYTHON ?= $(or $(shell for name in python3.11 python3.12 python3.13 python3; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done), \
	$(error fieldgen needs Python 3.11 or later. Install one, or name it with PYTHON=PATH))
BIN := .venv/bin

.PHONY: install demo test gpu lint docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/fieldgen demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 $(ARGS)

gpu: install
	$(BIN)/python evaluation/gpu_check.py $(ARGS)

docs: install
	$(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
