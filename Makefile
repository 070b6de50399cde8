PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# PyTorch gets one thread, because its threads spin when two test processes share the cores.
PYTEST := OMP_NUM_THREADS=1 PATH="$$PATH:$(abspath $(BIN)):$(abspath $(VENV))/mediamtx/bin" $(BIN)/pytest
# The test extra is installed uncompiled, so without a bytecode cache every subprocess would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE
# Importing PyTorch or Ray alone takes seconds, so `test-quick` does not collect their tests.
SLOW_TEST_PATHS = tests/cluster tests/recce tests/training tests/web $(shell grep -rlE --include='test_*.py' \
	'^(import torch|from callguard.recce)' tests)

RUN_PACKAGES := libegl1 libgl1 libgles2 libglib2.0-0
TEST_PACKAGES := $(RUN_PACKAGES) chromium coturn dbus ffmpeg firefox-esr git iproute2 janus \
	janus-demos libjs-janus-gateway nftables nginx openssl strace x11-utils xauth xvfb

.PHONY: demo test test-quick test-wine lint test-gpu wheel run-packages test-packages

# Shows a warning, with no camera and no second device. If the download fails, the demo uses the small model alone.
demo: run-packages $(VENV)/.run
	$(BIN)/callguard models pull recce-large || true
	$(BIN)/callguard demo

# Every check that needs no GPU.
test:
	$(MAKE) --no-print-directory --jobs 3 lint test-packages $(VENV)/mediamtx
	$(PYTEST) -m "not alone" -n 2 --dist loadfile
	$(PYTEST) -m alone tests/web

test-quick: run-packages $(VENV)/.dev
	$(BIN)/ruff check
	$(PYTEST) -q -m "not slow and not install and not gpu" -n 2 --dist loadfile $(SLOW_TEST_PATHS:%=--ignore=%)

test-wine: run-packages $(VENV)/.dev
	@scripts/install_packages.sh binutils iproute2 wine wine64
	$(PYTEST) tests/platforms/smoke_wine.py

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(MAKE) --no-print-directory --jobs 3 mypy-linux mypy-win32 mypy-darwin

mypy-%: $(VENV)/.dev
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

# Every check that needs a GPU. Without one they fail rather than skip.
test-gpu: run-packages $(VENV)/.dev $(VENV)/.gpu
	$(BIN)/pytest -m gpu --require-gpu
	$(BIN)/python scripts/bench_engine.py --device gpu

wheel: $(VENV)/.run
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.gpu: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	@touch $@

# An RTSP server, and Compose for linting. Without micromamba, their tests skip unless they are on the PATH.
$(VENV)/mediamtx: | $(BIN)/pip
	if command -v micromamba >/dev/null; then micromamba create -qy -p $(abspath $@) -c conda-forge \
		docker-compose mediamtx=1.17; fi

run-packages:
	@scripts/install_packages.sh $(RUN_PACKAGES)

test-packages:
	@scripts/install_packages.sh $(TEST_PACKAGES)
