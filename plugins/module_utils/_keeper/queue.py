"""The keeper's driver: a fixed number of workers, which take the pass that has been due the longest."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass

from .upkeep import Upkeep

_WORKERS = 8


@dataclass
class _Entry:
    upkeep: Upkeep
    due: float
    #: A wake-up brings the next pass no further forward than this.
    earliest: float = 0.0
    is_running: bool = False


class WorkQueue:
    """By the UID of a record. No record has two passes at a time."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._changed = threading.Condition()
        self.workers = [threading.Thread(target=self._work, daemon=True) for _ in range(_WORKERS)]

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

    def _work(self) -> None:
        while True:
            entry = self._take()
            shortest, longest = entry.upkeep.run()
            with self._changed:
                entry.is_running, entry.earliest = False, time.monotonic() + shortest
                # A wake-up during the pass has already brought `due` forward.
                entry.due = max(entry.earliest, min(entry.due, time.monotonic() + longest))

    def _take(self) -> _Entry:
        with self._changed:
            while True:
                idle = (entry for entry in self._entries.values() if not entry.is_running)
                entry = min(idle, key=lambda one: one.due, default=None)
                left = entry.due - time.monotonic() if entry else None
                if entry and left is not None and left <= 0:
                    entry.is_running, entry.due = True, math.inf
                    # Another worker takes over the watch for the next one.
                    self._changed.notify()
                    return entry
                self._changed.wait(left)
