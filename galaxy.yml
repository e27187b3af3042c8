---
namespace: rayops
name: k8s
version: 0.3.0
readme: README.md
description: Run Ray on Kubernetes from Ansible, with no operator to install
authors:
  - The rayops.k8s contributors
license:
  - Apache-2.0
tags:
  - cloud
  - infrastructure
  - kubernetes
  - ray
# Galaxy requires an address; this one is a reserved example until the project has a home.
repository: https://example.org/rayops/k8s
build_ignore:
  - .ansible
  - .ansible-lint
  - .ci
  - .github
  - .gitignore
  - .hypothesis
  - .mypy_cache
  - .pytest_cache
  - .ruff_cache
  - .venv
  - .venv-*
  - Makefile
  - dist
  - extensions/molecule
  - playbooks/collections
  - playbooks/ray.yml
  - pyproject.toml
  - requirements-*.txt
  - tests
