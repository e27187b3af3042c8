"""The versions of Ray and Python that a cluster runs, which a client has to match."""

from __future__ import annotations

import contextlib
import json
from typing import NamedTuple

from .._common.errors import RayOpsError
from .._kube.client import Client
from .dashboard import Dashboard
from .pods import Pod

_SECONDS = 5.0


class Versions(NamedTuple):
    ray: str
    python: str


def read_versions(client: Client, head: Pod | None, port: int) -> Versions | None:
    """None if Ray does not say, which is no reason to fail a deploy."""
    if head and head.ray_ready:
        with contextlib.suppress(RayOpsError, ValueError, LookupError, TypeError):
            answer = Dashboard(client, head, port).request("GET", "/api/v0/cluster_metadata", timeout=_SECONDS)
            metadata = json.loads(answer.body)["data"]
            return Versions(str(metadata["rayVersion"]), str(metadata["pythonVersion"]))
    return None
