# Each target builds the environment that it needs. PYTHON= picks the interpreter.
PYTHON ?= python3
VERSION := $(shell "$(PYTHON)" -c "import sys; sys.version_info >= (3, 11) and print(*sys.version_info[:2], sep='.')")
ifeq ($(VERSION),)
$(error bayeslin needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12)
endif

VENV := .venv-$(VERSION)
# The benchmarks' peers hold pandas back, so they stay out of the tests' environment.
BENCH_VENV := .venv-bench-$(VERSION)
BIN := $(VENV)/bin

.PHONY: demo test lint docs outputs bench

demo: $(VENV)/.with-core
	$(BIN)/bayeslin compare dataset:stackloss "stack_loss ~ air_flow + water_temp + acid_conc" \
		--prior gauss-gamma --seed 1

test: $(VENV)/.with-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.with-docs
	$(BIN)/mkdocs build --strict

outputs: $(VENV)/.with-docs
	$(BIN)/python docs/tools/outputs.py

# OpenBLAS is left to pick the kernels for this processor, as it does for users.
bench: $(BENCH_VENV)/.with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BENCH_VENV)/bin/python -m tests.benchmarks $(ARGS)

$(VENV)/bin/pip $(BENCH_VENV)/bin/pip:
	"$(PYTHON)" -m venv $(@:/bin/pip=)

$(VENV)/.with-core: pyproject.toml | $(VENV)/bin/pip
	$| install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.with-test $(VENV)/.with-dev $(VENV)/.with-docs: | $(VENV)/bin/pip
$(BENCH_VENV)/.with-bench: | $(BENCH_VENV)/bin/pip
$(VENV)/.with-test $(VENV)/.with-dev $(VENV)/.with-docs $(BENCH_VENV)/.with-bench: pyproject.toml
	$| install --quiet --disable-pip-version-check --editable ".[$(@F:.with-%=%)]"
	touch $@
