---
name: Tests

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Tests read the first release from git.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The sandbox needs root.
      - run: sudo env "PATH=$PATH" .ci/run
      - run: sudo env "PATH=$PATH" CI=true make test-extended

  versions:
    name: API tests, ansible-core ${{ matrix.ansible.core }}, kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # requirements-dev.txt picks the release of ansible-core by the version of Python.
        ansible:
          - {core: "2.19", python: "3.11"}
          - {core: "2.21", python: "3.12"}
        kubernetes: [33.1.0, 37.0.3]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Tests read the first release from git.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-versions OTHER_PYTHON=${{ matrix.ansible.python }} OTHER_KUBERNETES=${{ matrix.kubernetes }}

  older-ansible:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-ansible
