"""Kubernetes quantities."""

from __future__ import annotations

import random
from fractions import Fraction

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._common.quantity import format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("500m", "1/2"), (".5", "1/2"), (0.1, "1/10"), ("+2.", 2), (3, 3), ("1.5Ki", 1536), ("2k", 2000),
        ("1e3", 1000), ("1E-3", "1/1000"), ("1E", 10**18), ("1Ei", 2**60), ("5u", "5/1000000"), ("-1M", -(10**6)),
    ],
)  # fmt: skip
def test_every_form_is_read(written, amount):
    assert parse_quantity(written) == Fraction(amount)


@pytest.mark.parametrize("written", ["", "1K", "1GB", "Gi", "1 Gi", "1e3Gi", "1e999999999", True, None, float("nan")])
def test_other_values_are_refused(written):
    with pytest.raises(ManifestError):
        parse_quantity(written)


@pytest.mark.parametrize(
    ("amount", "binary", "written"),
    [
        (0, True, "0"),
        ("3/2", True, "1500m"),
        (2000, False, "2k"),
        (3 * 2**29, True, "1536Mi"),
        ("1/3", False, "333333334n"),
    ],
)
def test_formatting(amount, binary, written):
    assert format_quantity(Fraction(amount), binary) == written


def test_formatting_loses_nothing():
    rng = random.Random(1)
    for _ in range(500):
        amount = Fraction(rng.randint(-999, 999) * rng.choice([1, 2**20, 10**9]), rng.choice([1, 1000, 10**9]))
        assert parse_quantity(format_quantity(amount, rng.random() < 0.5)) == amount
