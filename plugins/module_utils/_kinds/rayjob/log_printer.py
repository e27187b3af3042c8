"""Prints a job's log as it arrives, each line once."""

from __future__ import annotations

from collections.abc import Callable

from ..._common.words import start_of
from ..._ray.memory_kills import without_statistics

_MOST_LINES_AT_ONCE, _LONGEST_LINE = 500, 2000


class LogPrinter:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._half_line = ""
        #: The end of what it has been given.
        self._given = ""

    def add(self, text: str, *, is_last: bool = False) -> None:
        self._given = (self._given + text)[-2 * _LONGEST_LINE :]
        *lines, rest = (self._half_line + without_statistics(text)).split("\n")
        lines += [rest] if is_last and rest else []
        # A progress bar redraws one line for hours.
        self._half_line = "" if is_last else rest[rest.rfind("\r", 0, -1) + 1 :][: 2 * _LONGEST_LINE]
        if len(lines) > _MOST_LINES_AT_ONCE:
            lines = [f"({len(lines) - _MOST_LINES_AT_ONCE} lines are left out here)", *lines[-_MOST_LINES_AT_ONCE:]]
        for line in lines:
            self._say(start_of(line.rstrip().rpartition("\r")[2], _LONGEST_LINE))

    def finish_from(self, stored: str) -> None:
        """For a log whose end somebody else has read."""
        self.add(stored.partition(self._given)[2] if self._given and self._given in stored else stored, is_last=True)
