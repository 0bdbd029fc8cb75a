# Each target sets up what it needs in .venv. PYTHON picks the interpreter, ARGS adds arguments.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$p && break; done)
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Users get pip, which knows their mirrors. The tests need far more packages, so they get uv.
UV := $(BIN)/uv pip install --quiet $(PIP_FIND_LINKS:%=--find-links %)
UV_HERE := $(UV) --python $(BIN)/python --constraint constraints.txt
PROJECTS := $(wildcard core/pyproject.toml backends/*/pyproject.toml plugins/*/pyproject.toml \
	task_families/*/pyproject.toml)
MEMBERS := $(patsubst %/pyproject.toml,./%,$(PROJECTS))
# `make run` leaves out the extras.
EXTRAS := ./plugins/tinker ./plugins/prime_rl ./plugins/gpu_ladder ./backends/ssh \
	./backends/runpod ./backends/skypilot ./backends/slurm ./task_families/reasoning_gym
# uv compiles nothing, so Python must be free to keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

# Installs the folders $(2) with the installer $(1). They share one hatchling, which saves minutes.
# The root package holds no code, but it tells a user which extra has a missing plugin.
define editable
$(1) hatchling editables
$(1) --no-build-isolation --no-deps $(2:%=--editable %) .
$(1) $(shell sed -n 's/^name = "\(.*\)"/\1/p' $(2:%=%/pyproject.toml))
endef

.PHONY: run test device-check lint install dist

run: install
	$(BIN)/aitai run --preset demo $(ARGS)

# Four test workers keep two cores busy, since many tests wait for a server or a clock.
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# Whether the engine works on a device, such as DEVICE=cuda. It downloads no model.
DEVICE ?= cuda
device-check: $(VENV)/.dev
	AITAI_TEST_DEVICE=$(DEVICE) $(BIN)/pytest tests/engine/test_parity.py -m "not slow"
	AITAI_TEST_DEVICE=$(DEVICE) $(BIN)/pytest tests/runs/test_both_loops.py \
		-k "records_every_episode or adapter_changes"
	$(BIN)/python benchmarks/device_check.py --set device=$(DEVICE) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy hatch_build.py benchmarks scripts \
		$(wildcard $(MEMBERS:%=%/aitai*) examples/*/aitai_*)
	$(BIN)/mypy examples/bench/*.py
	$(BIN)/mypy examples/writer/*.py
	$(BIN)/lint-imports

install: $(VENV)/.installed

dist: $(BIN)/python
	$(PIP) hatchling
	rm -f $(DIST)/aitai*.whl
	for folder in . $(MEMBERS); do \
		(cd $$folder && AITAI_RELEASE=1 "$(abspath $(BIN))/python" -m hatchling build \
			--target wheel --directory "$(abspath $(DIST))") || exit 1; done

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "aitai needs Python 3.11, 3.12 or 3.13: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(BIN)/uv: | $(BIN)/python
	$(PIP) uv

$(VENV)/.installed: pyproject.toml $(PROJECTS) constraints.txt | $(BIN)/python
	@echo "Installing aitai into $(VENV). The first time, this takes a few minutes."
	$(call editable,$(PIP),$(filter-out $(EXTRAS),$(MEMBERS)))
	@touch $@

$(VENV)/.dev: pyproject.toml $(PROJECTS) constraints.txt requirements-dev.txt | $(BIN)/uv
	$(call editable,$(UV_HERE),$(MEMBERS)) --requirement requirements-dev.txt
	@touch $@

# SkyPilot's dependencies clash with Runpod's, so the tests keep it apart, as users do.
.venv-sky/.installed: | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .venv-sky
	$(UV) --python .venv-sky/bin/python skypilot==0.14.1
	@touch $@
