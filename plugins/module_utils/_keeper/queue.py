"""The keeper's driver: a few passes at a time, first the one that has been due the longest."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from .upkeep import Upkeep

_PASSES = 8
#: With those that only wait for Ray.
_MOST_PASSES = 128
_LOOK_SECONDS = 0.05
#: Until the next pass, after one that could not even report its error.
_BROKEN_SECONDS = 5.0


@dataclass
class _Entry:
    upkeep: Upkeep
    due: float
    #: A wake-up brings the next pass no further forward than this.
    earliest: float = 0.0
    is_running: bool = False


class WorkQueue:
    """By the UID of a record. No record has two passes at a time."""

    def __init__(self, stalled: Callable[[], int] = lambda: 0) -> None:
        """`stalled` counts the passes that only wait for Ray. Others start in their place."""
        self._stalled = stalled
        self._running = 0
        self._entries: dict[str, _Entry] = {}
        self._changed = threading.Condition()
        self.workers = [threading.Thread(target=self._dispatch, daemon=True)]

    def add(self, uid: str, upkeep: Upkeep) -> None:
        with self._changed:
            self._entries.setdefault(uid, _Entry(upkeep, time.monotonic()))
            self._changed.notify()

    def remove(self, uid: str) -> None:
        with self._changed:
            entry = self._entries.pop(uid, None)
        if entry:
            entry.upkeep.close()

    def wake(self, uid: str) -> None:
        with self._changed:
            entry = self._entries.get(uid)
            if entry:
                entry.due = min(entry.due, max(time.monotonic(), entry.earliest))
                self._changed.notify()

    def _dispatch(self) -> None:
        while True:
            threading.Thread(target=self._run, args=(self._take(),), daemon=True).start()

    def _run(self, entry: _Entry) -> None:
        shortest = longest = _BROKEN_SECONDS
        try:
            shortest, longest = entry.upkeep.run()
        finally:
            with self._changed:
                entry.is_running, entry.earliest = False, time.monotonic() + shortest
                # A wake-up during the pass has already brought `due` forward.
                entry.due = max(entry.earliest, min(entry.due, time.monotonic() + longest))
                self._running -= 1
                self._changed.notify()

    def _take(self) -> _Entry:
        with self._changed:
            while True:
                idle = (entry for entry in self._entries.values() if not entry.is_running)
                entry = min(idle, key=lambda one: one.due, default=None)
                left = entry.due - time.monotonic() if entry else None
                if not entry or left is None or left > 0:
                    self._changed.wait(left)
                elif self._running >= min(_PASSES + self._stalled(), _MOST_PASSES):
                    # Nothing tells when a request stalls.
                    self._changed.wait(_LOOK_SECONDS)
                else:
                    entry.is_running, entry.due = True, math.inf
                    self._running += 1
                    return entry
