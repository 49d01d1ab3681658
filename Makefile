# Everything is installed under this folder: Python packages in .venv, servers in .tools.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint lab bench crds docs

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m lab.demo

# Files run in their own order: sorted by size, the controller's few long tests would start last.
# HotROD and the end-to-end tests time real services, so they get the machine to themselves.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder \
		--ignore tests/e2e --ignore tests/sources/test_hotrod.py
	$(BIN)/pytest tests/sources/test_hotrod.py
	$(BIN)/pytest tests/e2e

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: install
	$(BIN)/python -m lab --repeat 2 --out out/live
	$(BIN)/python -m bench.live out/live

bench: install
	$(BIN)/python -m bench.simulated 601 602 603 604 605

crds: install
	$(BIN)/python -m inquest.resource.crd > crds/investigations.inquest.dev.yaml

docs: install
	$(BIN)/python -m inquest.settings.reference docs/settings.md
	$(BIN)/python -m inquest.catalog.reference docs/faults.md
