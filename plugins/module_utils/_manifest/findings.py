"""Collects problems and warnings, so that all of them are reported at once."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._common.errors import MOST_SHOWN, ManifestError

_PLAIN_KEY = re.compile(r"[\w./-]{0,100}")


def shown_key(key: str) -> str:
    """Cut where a name would end, since a mistyped `password=...` or `value:...` becomes a key."""
    match = _PLAIN_KEY.match(key)
    return key if not match or match[0] == key else f"{match[0]}..."


class Findings:
    """Messages give a field's path, the cause and the next step, but not its value, which may be secret."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.warnings: list[str] = []

    def refuse(self, path: str, message: str) -> None:
        self.problems.append(f"{path}: {message}")

    def warn(self, path: str, message: str) -> None:
        self.warnings.append(f"{path}: {message}")

    def warn_of_duplicate(self, key: str, line: int) -> None:
        self.warn(f"line {line}", f"the key {shown_key(key)} is written again, and the last one is used. Remove one.")

    @property
    def is_full(self) -> bool:
        """Whether more has been found than anyone will read."""
        return len(self.problems) + len(self.warnings) > 10 * MOST_SHOWN

    def touches(self, path: str) -> bool:
        """Whether a problem is known in this field, above it or below it."""
        known = (problem.partition(": ")[0] for problem in self.problems[:MOST_SHOWN])
        return any(_is_within(path, other) or _is_within(other, path) for other in known)

    def add_unrelated(self, problems: Iterable[str]) -> None:
        """Leaves out what may only follow from a known problem."""
        self.problems += [problem for problem in problems if not self.touches(problem.partition(": ")[0])]

    def conclude(self) -> tuple[str, ...]:
        """Raise the problems if there are any, else return the warnings."""
        if self.problems:
            raise ManifestError(self.problems)
        more = len(self.warnings) - MOST_SHOWN
        return (*self.warnings[:MOST_SHOWN], *([f"The manifest has {more} more warnings."] if more > 0 else []))


def _is_within(path: str, parent: str) -> bool:
    return path == parent or path.startswith((f"{parent}.", f"{parent}["))


def nested(path: str, message: str) -> str:
    """A message about a field of a spec, with the path that the field has where that spec stands at `path`."""
    return path + message.removeprefix("spec") if message.startswith("spec.") else message
