"""Bounds on a manifest, far above real use, checked before anything walks it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._common.errors import ManifestError

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_TEXT = 4 * MAX_BYTES
#: A ConfigMap holds 1 MiB; the rest is room for status and bookkeeping.
MAX_SPEC_BYTES = 512 * 1024

TOO_DEEP = f"The manifest nests more than {MAX_DEPTH} levels deep. Look for an alias that refers to itself."
TOO_MANY = f"The manifest expands to more than {MAX_VALUES} values. Use fewer aliases, or split the file."


class Size(NamedTuple):
    values: int = 0
    characters: int = 0


def check_size(source: str | bytes) -> None:
    if len(source) > MAX_BYTES:
        raise ManifestError(f"The manifest is larger than {MAX_BYTES // 2**20} MiB. Check that it is the right file.")


def check_fits_a_record(tree: object) -> None:
    """At once, since searching that much text for credentials would take long. The record has the exact limit."""
    if check_shape(tree).characters > MAX_SPEC_BYTES:
        raise ManifestError(
            f"The manifest has more text than the {MAX_SPEC_BYTES} bytes that its record holds. Move long scripts and "
            "data into a ConfigMap and mount that."
        )


def check_shape(tree: object, before: Size | None = None) -> Size:
    """Count an alias each time that it is used, as the copy that normalising makes would. Adds to `before`."""
    pending = [(tree, 0)]
    count, characters = before or Size()
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise ManifestError(TOO_DEEP)
        if isinstance(value, str):
            characters += len(value)
            if characters > MAX_TEXT:
                raise ManifestError(f"The manifest expands to more than {MAX_TEXT // 2**20} MiB. Use fewer aliases.")
        elif isinstance(value, (Mapping, list, tuple)):
            count += len(value)
            if count > MAX_VALUES:
                raise ManifestError(TOO_MANY)
            children = (*value, *value.values()) if isinstance(value, Mapping) else value
            pending.extend((child, depth + 1) for child in children)
    return Size(count, characters)
