PYTHON ?= python3
BIN := .venv/bin
# A file's tests stay in one process, where they share its servers and fitted models.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile
# Without cached bytecode, every server that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-system kernels lint crash chaos fuzz soak mixed bench lock

run: .venv/has-demo ## Serve on localhost:8000 with a demo; pass options as ARGS="--port 9000"
	$(BIN)/recserve serve --demo $(ARGS)

test: kernels
	$(PYTEST) -m "not system" $(ARGS)

test-system: kernels ## Faults, workers, replicas, Dask, the browser and fuzzing
	$(PYTEST) -m system $(ARGS)

kernels: .venv/has-dev
	$(BIN)/recserve warm

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

crash: .venv/has-dev ## kill -9 at 200 random moments
	$(BIN)/pytest tests/faults/test_crashes.py --kills 200

chaos: .venv/has-dev ## Needs PostgreSQL and SeaweedFS
	$(BIN)/pytest tests/scale/test_chaos.py --rounds 10 -s

fuzz: .venv/has-dev ## 50,000 generated requests
	$(BIN)/pytest tests/api/test_fuzz.py --requests 50000 -s

soak: .venv/has-dev ## Ten minutes of fits and queries, watching memory
	$(BIN)/python -m benchmarks.soak $(ARGS)

mixed: .venv/has-dev ## Half an hour of everything that a large shop does, watching memory and stalls
	$(BIN)/python -m benchmarks.mixed $(ARGS)

bench: .venv/has-bench ## Race the peers; see docs/benchmarks.md
	$(BIN)/python -m benchmarks $(ARGS)

lock: ## Needs uv
	uv pip compile --quiet --universal --python-version 3.11 --extra demo --extra dev --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[demo,$*]"
	touch $@
