PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench clean

demo: $(VENV)/.core
	$(BIN)/fitproof regress examples/glucose.csv "glucose ~ ."
	@echo
	$(BIN)/fitproof regress examples/glucose.csv "glucose ~ ." --penalty lasso

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench WORKLOAD=ols races one workload.
bench: $(VENV)/.core
	$(BIN)/python -m benchmarks $(WORKLOAD)

clean:
	rm -rf $(VENV) .venv-bench-* .bench_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	@touch $@
