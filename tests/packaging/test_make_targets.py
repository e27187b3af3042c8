"""The targets that select by marks work with their defaults, which CI overrides."""

import os
import subprocess

import pytest

from tests.support.playbooks import PROJECT_ROOT


@pytest.mark.parametrize("target", ["test-api", "test-e2e", "test-extended"])
def test_a_target_finds_its_tests(target):
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "ONLY")}
    argv = ["make", "--assume-old=.venv/.installed", target, "PYTEST_ARGS=--collect-only -q"]
    done = subprocess.run(
        argv, check=False, cwd=PROJECT_ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    assert "::test_" in done.stdout
