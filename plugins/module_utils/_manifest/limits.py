"""Bounds on a manifest, far above real use, checked before anything walks it."""

from __future__ import annotations

from collections.abc import Mapping

from .._common.errors import ManifestError

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_TEXT = 4 * MAX_BYTES

TOO_DEEP = f"The manifest nests more than {MAX_DEPTH} levels deep. Look for an alias that refers to itself."
TOO_MANY = f"The manifest expands to more than {MAX_VALUES} values. Use fewer aliases, or split the file."


def check_size(source: str | bytes) -> None:
    if len(source) > MAX_BYTES:
        raise ManifestError(f"The manifest is larger than {MAX_BYTES // 2**20} MiB. Check that it is the right file.")


def check_shape(tree: object) -> None:
    """Count an alias each time that it is used, as the copy that normalising makes would."""
    pending = [(tree, 0)]
    count = characters = 0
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
