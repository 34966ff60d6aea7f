PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard $(addprefix src/satrnn/_kernels/,*.pyx *.pxd simd/*.*))
# The workers fill the cores, so BLAS's and PyTorch's own threads would only spin.
TEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
BENCH := $(BIN)/pytest benchmarks -q --benchmark-quiet --benchmark-max-time=0.7 --benchmark-min-rounds=3
BENCH_ARGS ?= $(ARGS)

.PHONY: demo test test-slow docs lint peers bench bench-save bench-check bundled check-install sanitize

demo: $(VENV)/built
	$(BIN)/satrnn explain 100 --reference 'ote>Heron Ridge</n'

test: $(VENV)/built
	$(TEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/built
	$(TEST) -m slow $(ARGS)

docs: $(VENV)/docs
	rm -rf docs/generated
	$(BIN)/sphinx-build -q -E -W --keep-going -j auto docs build/docs

lint: $(VENV)/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(SOURCES))
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

peers: $(VENV)/peers

bench: peers
	$(BENCH) $(BENCH_ARGS)

# Only satrnn's own times count: a slower peer is no regression.
bench-save: peers
	$(BENCH) -k 'satrnn]' --benchmark-save=baseline $(ARGS)

bench-check: peers
	$(BENCH) -k 'satrnn]' --benchmark-compare --benchmark-compare-fail=min:20% $(ARGS)

# Back ends add up gradients in different orders, so the model depends on which one trains it.
bundled: $(VENV)/built
	SATRNN_BACKEND=avx2 $(BIN)/python -m tools.train_bundled

# A separate copy is built with bounds checks and both sanitizers, so the working build stays fast.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=undefined
sanitize: $(VENV)/built
	rm -rf build/sanitized
	SATRNN_DEBUG=1 CFLAGS="$(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
		$(BIN)/pip install -q --no-deps --target build/sanitized .
	for backend in $$($(BIN)/python -c "from satrnn._kernels import BACKENDS; print(*BACKENDS)"); do \
		SATRNN_BACKEND=$$backend PYTHONPATH=build/sanitized PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -q -s -m kernels || exit 1; \
	done

check-install: $(VENV)/built
	PYTHON=$(PYTHON) bash tests/check_install.sh

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install -q -e '.[test]'
	@touch $@

# An extra is installed by name, since `pip install -e` would compile the kernels again.
$(VENV)/docs $(VENV)/linters $(VENV)/peers: pyproject.toml | $(VENV)/built
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$(@F)'], sep='\n')" > $@.txt
	$(BIN)/pip install -q --no-compile -r $@.txt
	@touch $@
