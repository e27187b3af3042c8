PYTHON ?= python3
PYTEST_ARGS ?=
# The marks of the tests that test-simulation, test-api, test-e2e and test-kind run.
ONLY ?= not extended
# Tests that mostly wait can have more.
API_PROCESSES ?= 4
DIST ?= dist
# For test-versions. Python decides the release of ansible-core: see requirements-dev.txt.
OTHER_PYTHON ?= 3.12
OTHER_KUBERNETES ?= 33.1.0
# For test-ansible: the series in tests/support/ansible_core.py, and the tests that start Ansible's own programs.
OLD_ANSIBLE ?= 2.15 2.16 2.18
PLAYBOOK_TESTS := $(patsubst %,tests/api/test_%.py,awx_definitions awx_jobs files fleet inventory playbooks repository secrets task_keywords)
VENV := .venv/.installed
OTHER_VENV := .venv-python$(OTHER_PYTHON)-kubernetes$(OTHER_KUBERNETES)
# uv takes seconds where pip takes minutes.
INSTALL = .venv/bin/uv pip install --quiet --python $(@D)/bin/python
# Bytecode saves time in every test, but the thousands of files of the `ansible` package are not worth compiling.
COMPILE = $(@D)/bin/python -m compileall -qq -j 0 -x ansible_collections $(@D)/lib || true
export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Real Kubernetes and Ray have deadlines of their own, which a starved machine misses. See docs/testing.md.
WITH_SECOND_TRY = $(1) || { test "$$CI" = true && $(1) --last-failed; }

.PHONY: help venv lint test test-slow test-unit test-simulation test-api test-packaging test-e2e test-extended test-kind test-peers test-versions test-ansible bench dist demo clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-15s %s\n", $$1, $$2}' Makefile

venv: $(VENV) ## Build .venv, with the collection installed in place

$(VENV): requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON to one.")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet $$(grep '^uv==' requirements-dev.txt)
	$(INSTALL) --requirement requirements-dev.txt --editable .
	@$(COMPILE)
	@touch $@

.venv-galaxy/.installed: requirements-galaxy.txt | $(VENV)
	.venv/bin/python -m venv --clear --without-pip $(@D)
	$(INSTALL) --requirement requirements-galaxy.txt
	@$(COMPILE)
	@touch $@

$(OTHER_VENV)/.installed: requirements-dev.txt pyproject.toml | $(VENV)
	python=$$(.venv/bin/python -m tests.programs python$(OTHER_PYTHON)) && "$$python" -m venv $(@D)
	sed 's/^kubernetes==.*/kubernetes==$(OTHER_KUBERNETES)/' requirements-dev.txt > $(@D)/requirements.txt
	$(INSTALL) --requirement $(@D)/requirements.txt --editable .
	@$(COMPILE)
	@touch $@

lint: $(VENV) ## Run ruff, mypy, ansible-lint and actionlint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/ansible-lint
	actionlint=$$(.venv/bin/python -m tests.programs actionlint) && "$$actionlint" .github/workflows/*.yml examples/repository/.github/workflows/*.yml

# The first steps leave a core free, on which a new machine builds the sandbox's images.
test: $(VENV) ## Run the linters and the main tests
	.venv/bin/python -m tests.sandbox build & $(MAKE) lint test-unit test-packaging; status=$$?; wait; exit $$status
	$(MAKE) test-simulation test-api test-e2e ONLY="not slow"

test-slow: $(VENV) ## Run the tests that wait for long, which CI runs too
	$(MAKE) test-simulation test-api test-e2e ONLY=slow API_PROCESSES=6

test-unit: $(VENV) ## Test the pure code
	.venv/bin/pytest tests/unit $(PYTEST_ARGS)

test-simulation: $(VENV) ## Run tasks and keepers in a simulation: RAYOPS_SEEDS random lives, 200 by default
	.venv/bin/pytest tests/simulation --numprocesses 2 -m "$(ONLY)" $(PYTEST_ARGS)

test-api: $(VENV) ## Test against a real API server
	.venv/bin/pytest tests/api --numprocesses $(API_PROCESSES) -m "not extended and ($(ONLY))" $(PYTEST_ARGS)

test-packaging: $(VENV) .venv-galaxy/.installed ## Build, inspect and install the tarball and the wheel
	.venv/bin/pytest tests/packaging --numprocesses 2 $(PYTEST_ARGS)

test-e2e: $(VENV) ## Test against real Kubernetes and real Ray
	$(call WITH_SECOND_TRY,.venv/bin/pytest tests/e2e -m "not extended and ($(ONLY))" $(PYTEST_ARGS))

test-extended: $(VENV) ## Run the tests that CI leaves out
	.venv/bin/pytest tests/api --numprocesses 4 -m extended $(PYTEST_ARGS)
	$(call WITH_SECOND_TRY,.venv/bin/pytest tests/e2e -m extended $(PYTEST_ARGS))

test-kind: $(VENV) ## Run molecule on kind, with a private Docker engine if none is running
	$(call WITH_SECOND_TRY,.venv/bin/python -m tests.sandbox.engine .venv/bin/pytest tests/kind -m "$(ONLY)" $(PYTEST_ARGS))

test-peers: $(VENV) ## Test beside the real KubeRay and the real Kueue, which Go builds
	.venv/bin/pytest tests/peers $(PYTEST_ARGS)

test-versions: $(OTHER_VENV)/.installed ## Run the API tests with the newest ansible-core and the oldest client
	PATH="$(CURDIR)/$(OTHER_VENV)/bin:$$PATH" $(OTHER_VENV)/bin/pytest tests/api --numprocesses 4 $(PYTEST_ARGS)

test-ansible: $(VENV) ## Run the API tests of the playbooks on older releases of ansible-core
	for series in $(OLD_ANSIBLE); do RAYOPS_ANSIBLE=$$series .venv/bin/pytest $(PLAYBOOK_TESTS) --numprocesses 4 $(PYTEST_ARGS) || exit; done

bench: $(VENV) ## Run the benchmarks
	.venv/bin/python -m tests.benchmarks

dist: $(VENV) ## Build the Galaxy tarball and the wheel in dist/
	.venv/bin/ansible-galaxy collection build --force --output-path "$(DIST)"
	.venv/bin/python -m build --wheel --no-isolation --outdir "$(DIST)"

demo: $(VENV) ## Deploy a Ray cluster in the sandbox and run a task on it
	.venv/bin/python -m tests.demo

clean: ## Stop the sandbox, and remove the venvs and the tools' caches
	if test -f $(VENV); then .venv/bin/python -m tests.sandbox down; fi
	rm -rf .venv .venv-* .ansible .hypothesis .mypy_cache .pytest_cache .ruff_cache dist
	find plugins tests -name __pycache__ -prune -exec rm -rf {} +
