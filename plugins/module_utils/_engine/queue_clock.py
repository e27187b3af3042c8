"""A task's time in Kueue's queue, which has a deadline of its own and counts towards no other."""

from __future__ import annotations

import math
import time

from .._common.errors import Interrupted


class StillQueued(Interrupted):
    """Nothing has failed to start, so nothing is to be cleaned up."""


class QueueClock:
    def __init__(self, timeout: float = math.inf) -> None:
        self._timeout = timeout
        self._before = 0.0
        self._since: float | None = None

    @property
    def spent(self) -> float:
        return self._before + (0.0 if self._since is None else time.monotonic() - self._since)

    def run(self) -> None:
        self._before, self._since = self.spent, time.monotonic()

    def stop(self) -> None:
        self._before, self._since = self.spent, None

    def check(self, subject: str, why: str) -> None:
        if self.spent > self._timeout:
            raise StillQueued(
                f"{subject} is still queued after queue_timeout ({self._timeout:.0f} s). {why.rstrip('.')}. "
                "It keeps its place: run again to wait on, or tear it down to leave the queue."
            )
