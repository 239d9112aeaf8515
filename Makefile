PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := .venv-lowest
PEERS := .venv-bench-peers

.PHONY: demo test test-browser test-lowest lint docs bench clean

demo: $(VENV)/.core
	$(BIN)/fitproof regress examples/glucose.csv "glucose ~ ."
	@echo
	$(BIN)/fitproof regress examples/glucose.csv "glucose ~ ." --penalty lasso
	@echo
	$(BIN)/fitproof regress examples/glucose.csv "glucose ~ ." --select both --report demo-report.html
	@echo
	@echo "The last fit's report is in demo-report.html."

# With bytecode in place, the tests that start the command do not each compile it.
test: $(VENV)/.test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

# Needs Chromium or Chrome on PATH, or its path in CHROMIUM.
test-browser: $(VENV)/.test
	$(BIN)/python -m pytest -q -m browser tests/report

# The oldest release of each library that pyproject.toml allows. TESTS=tests/cli runs a part.
test-lowest: $(LOWEST)/.test
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/python -m pytest -q -n auto --maxprocesses 4 $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build
	@echo "The manual is in site/index.html."

# WORKLOAD is a set (everyday, tuned, startup), a case, or the start of cases' names: frame_.
# QUICK=1 races only the fastest known peer. BENCH_PYTHON names a Python that has the peers already.
bench: $(if $(BENCH_PYTHON),,$(PEERS)/.peers)
	$(or $(BENCH_PYTHON),$(PEERS)/bin/python) -m benchmarks $(if $(QUICK),--quick) $(WORKLOAD)

clean:
	rm -rf $(VENV) $(LOWEST) .venv-bench-* .bench_cache site demo-report.html

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	@touch $@

$(PEERS)/.peers: pyproject.toml benchmarks/requirements/peers.txt
	$(PYTHON) -m venv --clear $(PEERS)
	$(PEERS)/bin/python -m pip install -q -e . -r benchmarks/requirements/peers.txt
	@touch $@

$(LOWEST)/.test: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e ".[test]"
	@touch $@
