# Each target sets up what it needs in .venv. PYTHON chooses the interpreter that makes it.
PYTHON ?= python3
BIN := .venv/bin
# One more than there are cores, since many tests wait for their jobs.
TEST_PROCESSES ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')
# How often a benchmark makes each run. The median counts.
REPEAT ?= 3

# Tests start many processes, which would each compile what they import if no bytecode is written.
unexport PYTHONDONTWRITEBYTECODE

# Flink listens on every interface.
LOOPBACK_ONLY := unshare -rn sh -c 'ip link set lo up; exec "$$@"' sh

.PHONY: bench demo fraud test lint nexmark

demo: .venv/.has-headrace
	$(BIN)/python examples/flights/demo.py

fraud: .venv/.has-dev-tools
	PYTHONPATH=tests $(BIN)/python examples/fraud/demo.py

test: .venv/.has-dev-tools
	$(BIN)/python -m pytest -q -n $(TEST_PROCESSES) --dist worksteal \
		-m "not (browser or exhaustive or hdfs or kafka or mysql or postgres or ray or s3 or thorough)"

lint: .venv/.has-dev-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It needs Linux and Java 17. Options go in ARGS, as in: make nexmark ARGS="q5 --parallelism 2"
nexmark: .venv/.has-dev-tools .venv/flink/.is-installed
	@$(BIN)/python -m compileall -q src
	@$(BIN)/python benchmarks/nexmark/run.py --flink .venv/flink --repeats $(REPEAT) $(ARGS)

# Every comparison with Flink. It also needs a C compiler and Maven. REPEAT=1 makes it much shorter.
bench: nexmark
	$(BIN)/python benchmarks/pipelines/run.py --peers .venv/flink --repeat $(REPEAT)
	$(BIN)/python benchmarks/pipelines/run.py --peers .venv/flink --repeat $(REPEAT) \
		patterns repeats temporal
	$(LOOPBACK_ONLY) $(BIN)/python benchmarks/yardstick/run.py --peers $(CURDIR)/.venv/flink \
		--repeat $(REPEAT) headrace-1 headrace-2 flink-java-1 flink-java-2 c
	$(BIN)/python benchmarks/rocksdb/run.py --flink .venv/flink
	$(BIN)/python benchmarks/kafka/run.py --flink .venv/flink --repeat $(REPEAT)

.venv/flink/.is-installed: | $(BIN)/python
	$(BIN)/python -m venv .venv/flink
	.venv/flink/bin/python -m pip install --quiet apache-flink==2.3.0 setuptools
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("headrace needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/.has-headrace: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.has-dev-tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ .venv/.has-headrace
