"""Gives what is said of a nested spec the path that it has in the user's manifest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..._common.errors import ManifestError


@contextmanager
def nested_at(path: str, warnings: list[str]) -> Iterator[None]:
    """For the problems raised and the warnings added inside. Those that the manifest drew are then the same lines."""

    def moved(line: str) -> str:
        return path + line.removeprefix("spec") if line.startswith("spec.") else line

    known = len(warnings)
    try:
        yield
    except ManifestError as error:
        raise ManifestError(map(moved, error.problems)) from None
    finally:
        warnings[known:] = map(moved, warnings[known:])
