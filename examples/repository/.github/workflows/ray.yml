---
# A pull request gets a preview of each stage, and its merge applies those plans. Each stage is an environment of the
# repository, whose secret KUBECONFIG has the stage's namespace as its default.
name: Ray

"on":
  pull_request:
    branches: [main]
    types: [opened, reopened, synchronize, closed]

permissions:
  actions: read
  contents: read

env:
  # A tarball of rayops.k8s, or its Git URL.
  COLLECTION: ${{ vars.RAYOPS_COLLECTION }}

jobs:
  preview:
    if: github.event.action != 'closed'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    strategy:
      matrix:
        stage: [staging, production]
    environment: ${{ matrix.stage }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ansible-core kubernetes pathspec && ansible-galaxy collection install "$COLLECTION"
      - run: printenv KUBECONFIG_TEXT > "$RUNNER_TEMP/kubeconfig" && echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
      - run: ansible-playbook apply.yml -e stage=${{ matrix.stage }} --check --diff
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.stage }}-${{ github.event.pull_request.head.sha }}
          path: ${{ matrix.stage }}.plan
          overwrite: true

  apply:
    if: github.event.pull_request.merged
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      # Production goes second, and not at all if staging fails.
      max-parallel: 1
      matrix:
        stage: [staging, production]
    environment: ${{ matrix.stage }}
    concurrency: ray-${{ matrix.stage }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.merge_commit_sha }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ansible-core kubernetes pathspec && ansible-galaxy collection install "$COLLECTION"
      - run: printenv KUBECONFIG_TEXT > "$RUNNER_TEMP/kubeconfig" && echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
      - run: gh run download --name "$PLAN"
        env:
          GH_TOKEN: ${{ github.token }}
          PLAN: ${{ matrix.stage }}-${{ github.event.pull_request.head.sha }}
      - run: ansible-playbook apply.yml -e stage=${{ matrix.stage }}
