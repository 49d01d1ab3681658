# Everything is installed under this folder: Python packages in .venv, servers in .tools.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint crds

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m lab.demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

crds: install
	$(BIN)/python -m inquest.resource.crd > crds/investigations.inquest.dev.yaml
