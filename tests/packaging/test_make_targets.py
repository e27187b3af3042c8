"""The targets that select by marks work with their defaults, which CI overrides."""

import pytest

from tests.support.packages import make


@pytest.mark.parametrize("target", ["test-simulation", "test-api", "test-e2e", "test-extended"])
def test_a_target_finds_its_tests(tmp_path, monkeypatch, target):
    for inherited in ("MAKEFLAGS", "ONLY"):
        monkeypatch.delenv(inherited, raising=False)
    assert "::test_" in make(tmp_path, target, "PYTEST_ARGS=--collect-only -q")
