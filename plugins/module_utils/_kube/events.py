"""Kubernetes Events."""

from __future__ import annotations

import contextlib
import time

from .._common.clock import timestamp
from .._common.errors import RayOpsError
from .._common.objects import Json
from .client import Client
from .resources import EVENT


def record_event(client: Client, about: Json, source: str, kind: str, reason: str, message: str) -> None:
    """`about` is an owner reference. An Event is never worth a failure."""
    involved, now = {key: about[key] for key in ("apiVersion", "kind", "name", "uid")}, timestamp(client.now())
    event = {
        "metadata": {"name": f"{about['name']}.{time.time_ns():x}"},
        "involvedObject": {**involved, "namespace": client.namespace},
        "type": kind,
        "reason": reason,
        "message": message[:1000],
        "source": {"component": source},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with contextlib.suppress(RayOpsError):
        client.request("POST", EVENT.path(client.namespace), "an Event", event, patience=0)
