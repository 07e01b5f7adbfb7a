PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo demo-ledger test

demo: .venv/installed
	$(BIN)/python examples/pos/make_data.py
	$(BIN)/rowgate run examples/pos/pos.yaml

# The second month has faults, so that run pauses and exits 1.
demo-ledger: .venv/installed
	$(BIN)/python examples/ledger/make_data.py
	$(BIN)/rowgate run examples/ledger/ledger.yaml
	$(BIN)/rowgate run examples/ledger/ledger.yaml --var month=2026-03; test $$? = 1

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
