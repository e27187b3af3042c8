"""Kubernetes' timestamps, as seconds since the epoch, and the clock that they come from."""

from __future__ import annotations

import time
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

#: A Date header has whole seconds and takes time to arrive, so a smaller difference means nothing.
_TOLERANCE = 3.0


class ServerClock:
    """Our own clock, corrected by the server's where the two differ."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def set(self, date_header: str | None) -> None:
        if date_header:
            offset = parsedate_to_datetime(date_header).timestamp() + 0.5 - time.time()
            self._offset = offset if abs(offset) > _TOLERANCE else 0.0


def parse_time(text: str | None) -> float:
    return datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc).timestamp() if text else 0.0


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
