"""The vocabulary of schemas. A rule turns a value into plain JSON of one type, or notes why it cannot."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Mapping
from typing import Any, Callable

from .._common.errors import ManifestError
from .._common.objects import Json
from .._common.quantity import parse_quantity
from .findings import Findings, shown_key
from .scalar import Scalar
from .spelling import is_slip, nearest

# Called with the value, its field path and the findings. None stands for "leave this field out".
Rule = Callable[[Any, str, Findings], Any]

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,19}")
_OCTAL = re.compile(r"0o[0-7]{1,20}")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_BOOLEANS = {**dict.fromkeys(("true", "yes", "y", "on"), True), **dict.fromkeys(("false", "no", "n", "off"), False)}
#: Fields that describe a cluster more than they shape it, so that a misspelling only warns.
_DESCRIPTIVE = ("apiVersion", "rayVersion")


def as_text(value: object) -> str | None:
    """A single value as it was written; None for anything else."""
    if isinstance(value, Scalar):
        return value.text
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return None if _HALF_A_CHARACTER.search(value) else str.__str__(value)  # A plain copy, even of a subclass.
    if isinstance(value, float) or _fits_64_bits(value):
        return str(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return None


def _fits_64_bits(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 64


def _typed(value: Any) -> Any:
    return value.value if isinstance(value, Scalar) else value


def _child(path: str, key: str) -> str:
    return f"{path}.{shown_key(key)}" if path else shown_key(key)


def text(value: Any, path: str, findings: Findings) -> str | None:
    written = as_text(value)
    if written is None:
        findings.refuse(path, "must be text. Write a single value, in quotes if it has braces or a colon.")
    return written


def number(value: Any, path: str, findings: Findings) -> float | None:
    try:
        amount = float(as_text(value) or "")
    except ValueError:
        amount = -1
    if math.isfinite(amount) and amount >= 0:
        return amount
    findings.refuse(path, "must be a number, 0 or more. Write it in digits.")
    return None


def integer(value: Any, path: str, findings: Findings) -> int | None:
    value = _typed(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if _fits_64_bits(value):
        return int(value)
    if isinstance(value, str) and _OCTAL.fullmatch(value):
        return int(value, 8)
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value.strip()):
        return int(value)
    findings.refuse(path, "must be a whole number. Write it in digits.")
    return None


def boolean(value: Any, path: str, findings: Findings) -> bool | None:
    truth = _BOOLEANS.get((as_text(value) or "").strip().lower())
    if truth is None:
        findings.refuse(path, "must be a boolean. Write true or false.")
    return truth


def port_or_name(value: Any, path: str, findings: Findings) -> int | str | None:
    written = text(value, path, findings)
    return int(written) if written and _WHOLE_NUMBER.fullmatch(written) else written


def quantity(value: Any, path: str, findings: Findings) -> str | None:
    written = (as_text(value) or "").strip()
    if _fits_64_bits(_typed(value)) and not written.isdigit():  # Such as 1_000_000.
        written = str(_typed(value))
    try:
        amount = parse_quantity(written)
    except ManifestError:
        findings.refuse(path, "is not a Kubernetes quantity. Write it like 2, 500m or 4Gi.")
        return None
    if amount < 0:
        findings.refuse(path, "is negative. Give zero or more.")
    return written


def anything(value: Any, path: str, findings: Findings) -> Any:
    """For fields that only the API server needs to understand."""
    if isinstance(value, Mapping):
        return map_of(anything)(value, path, findings)
    if isinstance(value, (list, tuple)):
        return list_of(anything)(value, path, findings)
    typed = _typed(value)
    if isinstance(typed, bool):
        return typed
    if _fits_64_bits(typed):
        return int(typed)
    if isinstance(typed, float) and math.isfinite(typed):
        return float(typed)
    return text(value, path, findings)


def ignored(value: Any, path: str, findings: Findings) -> None:
    """For fields that a server writes, such as `status`."""


def one_of(*choices: str) -> Rule:
    def rule(value: Any, path: str, findings: Findings) -> str | None:
        written = as_text(value)
        if written == "":  # Templates write this for "not set".
            return None
        if written not in choices:
            findings.refuse(path, f"is not a known value. Use one of: {', '.join(choices)}.")
        return written

    return rule


def list_of(item_rule: Rule) -> Rule:
    def rule(value: Any, path: str, findings: Findings) -> list[Any] | None:
        if not isinstance(value, (list, tuple)):
            findings.refuse(path, "must be a list. Start each item with a dash.")
            return None
        return [item_rule(item, f"{path}[{index}]", findings) for index, item in enumerate(value) if item is not None]

    return rule


def map_of(value_rule: Rule) -> Rule:
    return record({}, others=value_rule)


def record(known: Mapping[str, Rule], required: tuple[str, ...] = (), others: Rule | None = None) -> Rule:
    """A mapping. Fields that are not `known` follow `others`; without that they are dropped with a warning."""

    def judge(key: str, siblings: Mapping[str, Any], path: str, findings: Findings) -> None:
        meant = nearest(key, known)
        if meant and (is_slip(key, meant) or (others is None and nearest(key, [meant], likeness=0.8))):
            _misspelt(meant, known[meant], siblings, path, findings)
        elif others is None:
            findings.warn(path, f"is not a known field and is ignored. {_advice(meant)}")

    return _mapping(known, required, others or ignored, judge if others in (None, ignored) else None)


def open_record(known: Mapping[str, Rule], required: tuple[str, ...] = ()) -> Rule:
    """A type of which only some fields are listed. The others pass through in silence."""
    return record(known, required, others=anything)


def kubernetes_type(typed: Mapping[str, Rule], untyped: str = "", required: tuple[str, ...] = ()) -> Rule:
    """A type with all its fields listed. It gains some with every release, so unknown ones warn and pass through."""
    known = {**dict.fromkeys(untyped.split(), anything), **typed}

    def judge(key: str, siblings: Mapping[str, Any], path: str, findings: Findings) -> None:
        meant = nearest(key, known)
        if meant and is_slip(key, meant) and siblings.get(meant) is None:
            _misspelt(meant, known[meant], siblings, path, findings)
        else:
            unless = "is not a known field. It is passed on, and only a Kubernetes that has it will use it."
            findings.warn(path, f"{unless} {_advice(meant)}")

    return _mapping(known, required, anything, judge)


def _advice(meant: str | None) -> str:
    return f"Did you mean {meant}?" if meant else "Check its spelling and indentation."


def _misspelt(meant: str, rule: Rule, siblings: Mapping[str, Any], path: str, findings: Findings) -> None:
    if rule is ignored or meant in _DESCRIPTIVE or siblings.get(meant) is not None:
        findings.warn(path, f"is not a known field and is ignored. {_advice(meant)}")
    else:
        findings.refuse(path, f"is not a known field, and ignoring it would change the cluster. {_advice(meant)}")


def _mapping(
    known: Mapping[str, Rule],
    required: tuple[str, ...],
    others: Rule,
    judge_unknown: Callable[[str, Mapping[str, Any], str, Findings], None] | None,
) -> Rule:
    def rule(value: Any, path: str, findings: Findings) -> Json | None:
        if not isinstance(value, Mapping):
            findings.refuse(path or "document", "must be a mapping. Check its indentation.")
            return None
        result: Json = {}
        for written_key, item in value.items():
            key = as_text(written_key)
            if key is None:
                findings.refuse(path or "document", "has a key that is not text. Put the key in quotes.")
            elif item is not None:
                if judge_unknown and key not in known and not findings.is_full:
                    judge_unknown(key, value, _child(path, key), findings)
                normalised = known.get(key, others)(item, _child(path, key), findings)
                if normalised is not None:
                    result[key] = normalised
            elif key not in known and key.partition(":")[0] in known:
                findings.refuse(_child(path, key), "has no space after its colon. Add one.")
        for key in required:
            if value.get(key) is None:
                findings.refuse(_child(path, key), "is missing. Add it.")
        return result

    return rule


text_list = list_of(text)
text_map = map_of(text)
quantity_map = map_of(quantity)
