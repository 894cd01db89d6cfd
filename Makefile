PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# Packages are installed without bytecode, so each module must be cached at its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install setup servers unit test lint bench chaos up down check-image check-manifests generated lock

demo: .venv/kernels
	$(BIN)/burnish demo --state state/demo

install: .venv/kernels

setup: .venv/installed .venv/kernels

.venv/product: .python-version pyproject.toml requirements/runtime.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "Burnish needs Python 3.14. Install it, or name it: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --no-compile --require-hashes -r requirements/runtime.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

.venv/kernels: .venv/product
	$(BIN)/python -m tools.compile_kernels
	touch $@

.venv/installed: .venv/product requirements/dev.txt
	$(BIN)/python -m pip install --quiet --no-compile --require-hashes -r requirements/dev.txt
	touch $@

.venv/basler: .venv/installed requirements/basler.txt
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps -r requirements/basler.txt
	touch $@

# Otherwise every xdist worker compiles the same modules. The test run reports any collection error.
.venv/bytecode: .venv/basler
	$(BIN)/pytest --collect-only >/dev/null || true
	touch $@

servers:
	@tools/install-servers

# Integration tests often wait for a server or a timer, so four workers are needed to fill two cores.
test: setup .venv/bytecode servers
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 \
		$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder --durations 20

unit: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not integration and not accuracy"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: setup servers # ONLY=spot runs one.
	$(BIN)/python -m benchmarks $(ONLY)

up:
	@deploy/up $(KIND)

down:
	docker compose --profile '*' down

check-image: # As root, with buildah and debootstrap.
	tools/check-image

check-manifests: setup # With etcd, kube-apiserver and kubectl.
	$(BIN)/pytest tests/deploy/check_manifests.py

chaos: setup servers
	$(BIN)/python -m tests.chaos

generated: setup
	$(BIN)/python -m tools.dashboards
	$(BIN)/python -m tools.write_topics
	$(BIN)/python -m tools.write_compose
	$(BIN)/python -m tools.reference

lock:
	tools/lock
