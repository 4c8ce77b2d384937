# Needs only Python 3.11 or newer. In an environment that has evalkit already, use BIN=its bin folder.
PYTHON ?= python3
BIN ?= .venv/bin
# Each job installs only what it needs.
needs = $(if $(filter .venv/bin,$(BIN)),.venv/.$(1))
INSTALL = .venv/bin/python -m pip install --quiet --editable
# nbval needs a notebook's cells to stay in one worker.
PYTEST = $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: pictures report quick test tour lint docs environment

report: $(call needs,installed)
	$(BIN)/evalkit run cases/tickets

# For after each edit. pyproject.toml says what the two marks mean. It needs no plugin for notebooks or docstrings.
quick: $(call needs,test)
	$(PYTEST) -m "not slow and not thorough" -p no:nbval -o addopts="--strict-markers -ra" tests

# ONLY may name files or folders, as in: make test ONLY=tests/cli
test: $(call needs,test)
	$(PYTEST) $(ONLY)

# In a container the user may be root.
tour: $(call needs,installed)
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) notebooks/tour.ipynb

# Remakes the manual's screenshots. Needs chromium.
pictures: $(call needs,test)
	$(BIN)/python docs/pictures/make.py

lint: $(call needs,lint)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The manual as a site in build/site. A broken link fails it.
docs: $(call needs,docs)
	$(BIN)/python docs/site/build.py

environment: $(call needs,test) $(call needs,lint)

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "evalkit needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.test .venv/.lint .venv/.docs: .venv/.%: .venv/.installed
	$(INSTALL) '.[$*]'
	touch $@
