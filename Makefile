PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test test-slow lint docs reference bench picture

demo: install
	$(BIN)/whywait run

install: .venv/installed

.venv/installed: pyproject.toml uv.lock
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv)
	$(BIN)/uv sync --frozen --inexact --extra dask --python $(BIN)/python
	touch $@

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

reference: install
	$(BIN)/python -m docs.reference -r

bench: install
	$(BIN)/python -m benchmarks

picture: install
	$(BIN)/python docs/picture.py
