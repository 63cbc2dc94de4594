PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: help demo test test-all lint format docs bench clean

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.base ## Fit a trend and a yearly cycle to the CO2 record of Mauna Loa
	$(BIN)/hatfit fit examples/co2.csv "co2 ~ poly(year, 2, raw = TRUE) + fourier(year, 2, 1)"

test: $(VENV)/.compiled ## Run the tests, except those on large problems
	$(BIN)/pytest -n auto $(ARGS)

test-all: $(VENV)/.compiled ## Run all the tests
	$(BIN)/pytest -n auto -m "" $(ARGS)

lint: $(VENV)/.with-test $(VENV)/.with-lint ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.with-lint ## Format the code
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(VENV)/.with-docs ## Build the manual in site/
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.with-bench ## Time hatfit beside its peers; NAME=arrays picks a benchmark
	$(BIN)/python -m benchmarks.$(or $(NAME),arrays) $(ARGS)

clean: ## Remove the environment and everything that was built
	rm -rf $(VENV) dist site

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# Otherwise every test worker would compile the same kernels at the same time. The many
# processes that tests start also need bytecode, which PYTHONDONTWRITEBYTECODE would deny them.
$(VENV)/.compiled: $(VENV)/.with-test $(wildcard src/hatfit/numerics/*.py)
	$(BIN)/python -m compileall -q src
	$(BIN)/hatfit compile
	@touch $@
