PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PRINT_SITE := import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: run test test-slow test-long test-floors lint schemas

run: .venv/.runs
	$(BIN)/qvkeras run --agent dqv_max2 --env MountainCar-v0

test: .venv/.develops
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: test-floors .venv/.develops .venv-tf-agents/.ready .venv-rlax/.ready
	QVKERAS_RLAX_PYTHON=$(CURDIR)/.venv-rlax/bin/python \
	QVKERAS_TF_AGENTS_PYTHON=$(CURDIR)/.venv-tf-agents/bin/python \
		$(BIN)/pytest --numprocesses 2 --dist worksteal -m "slow and not long"

test-long: .venv/.develops
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

test-floors: .venv-floors/.ready
	.venv-floors/bin/python -m pytest tests/floors_smoke.py

lint: .venv/.develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

schemas: .venv/.runs
	$(BIN)/python -m qvkeras.cli.schemas

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runs: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[video]"
	touch $@

.venv/.develops: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.runs

# Each dependency at its floor. The rest, and a floor that is the pinned version, come from .venv.
.venv-floors/.ready: setup.cfg .venv/.develops
	$(BIN)/python -m venv --clear --without-pip .venv-floors
	echo "import site; site.addsitedir('$$($(BIN)/python -c '$(PRINT_SITE)')')" \
		> "$$(.venv-floors/bin/python -c '$(PRINT_SITE)')/beneath.pth"
	sed -n '/^install_requires/,/^$$/s/>=\([^,]*\).*/==\1/p' setup.cfg > .venv-floors/floors.txt
	.venv-floors/bin/python -m pip install --quiet --no-compile --no-warn-conflicts \
		--requirement .venv-floors/floors.txt
	touch $@

# TF-Agents cannot be installed beside current Gymnasium and Keras.
.venv-tf-agents/.ready:
	$(PYTHON) -m venv .venv-tf-agents
	.venv-tf-agents/bin/pip install --quiet tensorflow==2.15.1 tf-agents==0.19.0 "numpy<2"
	touch $@

# rlax is the oracle for the returns. It brings JAX, which qvkeras has no use for.
.venv-rlax/.ready:
	$(PYTHON) -m venv .venv-rlax
	.venv-rlax/bin/pip install --quiet --no-compile rlax==0.1.9
	touch $@
