PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench install dev

demo: install
	$(BIN)/bidlab demo

test: dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal --tb=short

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="backtest dual"` runs the named modules of benchmarks/.
bench: dev
	$(BIN)/python -m benchmarks $(ONLY)

install: .venv/.installed
dev: .venv/.dev-installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
