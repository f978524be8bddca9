PYTHON ?= python3
BIN := .venv/bin
# Older Airflows do not start with the newest of these, with or without us.
OLDER_LIBRARIES := cadwyn<7 fastapi<0.137 sqlalchemy<2.1
AIRFLOW_VERSIONS ?= 3.2 3.3 3.4

.PHONY: setup demo test test-quick lint bench bench-learning bench-forecast bench-handoff bench-interfaces bench-peers scale soak topology versions

setup: .venv/.ready

.venv/.ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]' \
		|| $(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q airflow_etlsched
	touch $@

demo: setup
	$(BIN)/python -m demo

# Live tests mostly wait, and those of one file share an Airflow.
test: setup
	$(BIN)/python -m pytest -ra --numprocesses 2 --dist loadfile

test-quick: setup
	$(BIN)/python -m pytest -m 'not live'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks $(PARTS) $(if $(SUITE),--suite $(SUITE))

bench-learning: setup
	$(BIN)/python -m benchmarks.learning

bench-forecast: setup
	$(BIN)/python -m benchmarks.forecast

bench-handoff: setup
	$(BIN)/python -m benchmarks.handoff $(OPTIONS)

bench-interfaces: setup
	$(BIN)/python -m benchmarks.interfaces $(PARTS)

bench-peers: setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-peers/bin/python --editable '.[dev,peers]'
	set -e; for part in $(or $(PARTS),heft diff load for_every pipeline); do .venv-peers/bin/python -m benchmarks.$$part; done

topology: setup
	$(BIN)/python -m benchmarks.topology

scale: setup
	$(BIN)/python -m benchmarks.scale $(PARTS)

soak: setup
	$(BIN)/python -m benchmarks.soak $(SEED)

versions: setup
	set -e; for version in $(AIRFLOW_VERSIONS); do \
		$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-$$version; \
		$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-$$version/bin/python \
			--editable . pytest hypothesis "apache-airflow~=$$version.0" \
			$$([ $$version = 3.4 ] || echo '$(OLDER_LIBRARIES)'); \
		.venv-$$version/bin/python -m pytest -q tests/live/test_executor.py tests/live/test_learning.py tests/live/test_wake.py; \
	done
