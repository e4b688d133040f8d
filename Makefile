# `make run` and `make test` set up all that they need, in .venv.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/python -m pytest
# Three workers keep two cores busy, since many tests wait for a timer.
# A worker that replaced a crashed one would run the same test again.
SPREAD := -n 3 --dist loadfile --no-loadscope-reorder --max-worker-restart 0
QUICK := -m "not slow and not full" -k "not aiokafka and not confluent-kafka"
LOWEST := .venv/lowest
LOWEST_PIP := $(BIN)/python -m pip --python $(LOWEST)/bin/python install --quiet \
	--disable-pip-version-check --no-compile

# Without cached bytecode, each of the brokers that the tests start compiles itself anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run pipeline test test-quick test-lowest test-full bench lint format clean

run: .venv/installed
	@exec $(BIN)/wirebroker serve $(ARGS)

# Web logs through a broker and Spark. ARGS may name your own.
pipeline: .venv/installed-spark
	@exec $(BIN)/python -m spark_examples.weblogs run $(ARGS)

# Every test on wirebroker, then fixed samples of the real clients: on three brokers, and on Kafka.
test: .venv/installed-dev
	$(PYTEST) $(SPREAD) -m "not full"
	$(PYTEST) compat_tests --brokers 3 -m cluster_sample
	$(PYTEST) compat_tests --broker kafka -m kafka_sample

# The broker itself, without the tools around it. Of the client libraries, kafka-python alone.
test-quick: .venv/installed-dev
	$(PYTEST) $(SPREAD) $(QUICK) \
		$(addprefix --ignore tests/,cli client container devtools integrations pipeline simulation \
		schema_registry spark testing test_manual.py)

# The quick tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python -m pytest $(SPREAD) $(QUICK) --ignore compat_tests/test_spark_examples.py \
		$(addprefix --ignore tests/,container pipeline simulation spark testing devtools/web/console \
		schema_registry/formats/codecs schema_registry/test_records.py \
		schema_registry/test_clients.py schema_registry/test_across_clients.py)

# What `make test` leaves out.
test-full: .venv/installed-dev
	$(PYTEST) -m full
	$(PYTEST) compat_tests --brokers 3
	$(PYTEST) compat_tests tests/controller/test_moves.py tests/security --broker kafka -m "not kafka_sample"

# wirebroker beside Apache Kafka. It needs the machine to itself.
bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.compare $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

clean:
	rm -rf .venv build dist *.egg-info wirebroker/*/*.so

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "wirebroker needs Python 3.11 or later: try make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv

# A module with a .pxd file is compiled by the install, so a change to either installs again.
C_TYPES := $(wildcard wirebroker/*/*.pxd)
BUILT_FROM := pyproject.toml setup.py constraints.txt $(C_TYPES) $(C_TYPES:.pxd=.py)
.venv/installed: $(BUILT_FROM) | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/installed-spark: $(BUILT_FROM) | $(BIN)/python
	@echo "Installing pyspark, which is large."
	$(PIP) -e ".[spark]"
	@touch .venv/installed $@

.venv/installed-dev: $(BUILT_FROM) | $(BIN)/python
	$(PIP) -e ".[dev]"
	@touch .venv/installed $@

# Built from a copy, so that the lowest Cython neither reuses nor replaces the modules here.
$(LOWEST)/installed: tools/lowest_versions.py .venv/installed-dev
	$(PYTHON) -m venv --clear --without-pip $(LOWEST)
	$(BIN)/python -m tools.lowest_versions > $(LOWEST)/constraints.txt
	mkdir $(LOWEST)/source
	cp -R pyproject.toml setup.py README.md LICENSE wirebroker spark_examples $(LOWEST)/source
	rm -f $(LOWEST)/source/wirebroker/*/*.so
	$(LOWEST_PIP) -c $(LOWEST)/constraints.txt setuptools Cython aiokafka confluent-kafka hypothesis \
		kafka-python lz4 pytest pytest-timeout pytest-trio pytest-xdist python-snappy zstandard
	$(LOWEST_PIP) openapi-spec-validator==0.7.2  # The last that leaves pydantic-core's version to us.
	$(LOWEST_PIP) -c $(LOWEST)/constraints.txt --no-build-isolation $(LOWEST)/source
	$(LOWEST)/bin/python -I -c "from wirebroker.server.process import IS_COMPILED; assert IS_COMPILED"
	@touch $@
