"""Kubernetes' timestamps, as seconds since the epoch."""

from __future__ import annotations

from datetime import datetime, timezone


def parse_time(text: str | None) -> float:
    return datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc).timestamp() if text else 0.0


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
