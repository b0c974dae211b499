PYTHON ?= python3
BIN := .venv/bin

# The oldest Python that we support, and the newest that Numba does.
OLDEST := 3.14
NEWEST := 3.15

# The files are named, so that pytest does not import what only the other tests need.
QUICK = -m quick $(sort $(shell grep -rl --include='test_*.py' mark.quick tests))

.PHONY: demo notebooks docs test test-cluster test-notebooks test-wheel lint
.PHONY: test-lowest test-newest test-generic test-bounds
.PHONY: bench bench-latency bench-spark bench-cluster bench-memory bench-features

demo: .venv/has-demo
	$(BIN)/python -m dask_frf.demo

notebooks: .venv/has-notebooks
	$(BIN)/jupyter lab --ip 127.0.0.1 notebooks

# From scratch, since Sphinx repeats no warning for a page that it has already built.
docs: .venv/has-docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site --doctree-dir build/docs/doctrees . build/docs/html
	@echo "Open build/docs/html/index.html"

test: .venv/has-test
	$(BIN)/pytest -n 2 --dist loadfile

# With each dependency at its floor.
test-lowest: build/lowest/installed
	build/lowest/bin/pytest $(QUICK)

test-newest: build/newest/installed
	build/newest/bin/pytest $(QUICK)

# Kernels compiled for the plainest processor of this architecture, which on x86 has no AVX.
test-generic: .venv/has-test
	NUMBA_CPU_NAME=generic $(BIN)/pytest $(QUICK)

test-bounds: .venv/has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(QUICK)

# Needs root, for network namespaces.
test-cluster: .venv/has-test-cluster
	tests/deploy/run.sh $(BIN)/python

test-notebooks: .venv/has-test-notebooks
	set -e; for notebook in $(wildcard notebooks/*.ipynb); do \
		PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute --timeout 900 $$notebook; \
	done

# The package as users get it: built, installed on its own, and run away from this folder.
test-wheel: | $(BIN)/python
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$away" .; \
	cd "$$away"; $(PYTHON) -m venv venv; venv/bin/pip install --quiet *.whl; \
	printf 'size,kind\n1,small\n2,small\n8,large\n9,large\n' > table.csv; \
	venv/bin/dask-frf train table.csv --target kind --model model.frf

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is a folder of Parquet files. ARGS goes to the script, as in ARGS='letter adult --peers oneDAL'.
bench: .venv/has-bench
	$(BIN)/python benchmarks/speed.py $(DATA) $(ARGS)

bench-latency: .venv/has-bench
	$(BIN)/python benchmarks/latency.py $(DATA) $(ARGS)

# Needs Java.
bench-spark: .venv/has-bench
	$(BIN)/python benchmarks/spark_speed.py $(ARGS)

bench-cluster: .venv/has-bench
	$(BIN)/python benchmarks/cluster_speed.py $(ARGS)

bench-memory: .venv/has-bench
	$(BIN)/python benchmarks/larger_than_memory.py --fits-only $(ARGS)

bench-features: .venv/has-bench
	$(BIN)/python benchmarks/features.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the package with one of its extras.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

build/lowest/installed: pyproject.toml
	.ci/make-env $(OLDEST) $(@D)
	$(@D)/bin/python .ci/floors.py > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $(@D)/floors.txt --editable '.[test-quick]'
	touch $@

build/newest/installed: pyproject.toml
	.ci/make-env $(NEWEST) $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.[test-quick]'
	touch $@
