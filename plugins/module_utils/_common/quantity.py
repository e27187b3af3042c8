"""Kubernetes resource quantities, as exact fractions."""

from __future__ import annotations

import math
import re
from fractions import Fraction

from .errors import ManifestError

_BINARY = {prefix + "i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", start=1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), start=-3)
}
_UNITS = {**_DECIMAL, **_BINARY}
# The digit counts are bounded so that "1e999999999" is refused rather than computed.
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,2})|(?P<suffix>[KMGTPE]i|[numkMGTPE])?)"
)


def parse_quantity(value: object) -> Fraction:
    """Read text such as "500m", "1.5Gi" or "1e3", or a number."""
    match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, (str, int, float)) else None
    if match is None:
        raise ManifestError("Not a Kubernetes quantity. Write it like 2, 500m or 4Gi.")
    number = Fraction(match["number"])
    if match["exponent"]:
        return number * Fraction(10) ** int(match["exponent"])
    return number * _UNITS[match["suffix"] or ""]


def format_quantity(amount: Fraction, binary: bool = False) -> str:
    """Write a whole number with the largest suffix that fits. Like Kubernetes, round up to 1n."""
    if amount == 0:
        return "0"
    if amount < 0:
        return "-" + format_quantity(-amount, binary)
    amount = Fraction(math.ceil(amount * 10**9), 10**9)
    units = {"": Fraction(1), **_BINARY} if binary and amount.denominator == 1 else _DECIMAL
    suffix = next(suffix for suffix in reversed(units) if amount % units[suffix] == 0)
    return f"{amount / units[suffix]}{suffix}"
