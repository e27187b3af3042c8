"""Gives what is said of a nested spec the path that it has in the user's manifest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..._common.errors import ManifestError
from ..._manifest.findings import nested


@contextmanager
def nested_at(path: str, warnings: list[str]) -> Iterator[None]:
    """For the problems raised and the warnings added inside. Those that the manifest drew are then the same lines."""
    moved, known = partial(nested, path), len(warnings)
    try:
        yield
    except ManifestError as error:
        raise ManifestError(map(moved, error.problems)) from None
    finally:
        warnings[known:] = map(moved, warnings[known:])
