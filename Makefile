PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-slow lint schemas

run: .venv/.runs
	$(BIN)/qvkeras run --agent dqv_max2 --env MountainCar-v0

test: .venv/.develops
	$(BIN)/pytest --numprocesses 2

test-slow: .venv/.develops .venv-tf-agents/.ready
	QVKERAS_TF_AGENTS_PYTHON=$(CURDIR)/.venv-tf-agents/bin/python \
		$(BIN)/pytest --numprocesses 2 -m slow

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
	$(INSTALL) .
	touch $@

.venv/.develops: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.runs

# TF-Agents cannot be installed beside current Gymnasium and Keras.
.venv-tf-agents/.ready:
	$(PYTHON) -m venv .venv-tf-agents
	.venv-tf-agents/bin/pip install --quiet tensorflow==2.15.1 tf-agents==0.19.0 "numpy<2"
	touch $@
