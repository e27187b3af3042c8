"""What a cluster's Ray is using, and what keeps it busy or since when it has been idle."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kube.client import Client
from .activity import read_activity, running_jobs
from .dashboard import Dashboard
from .listing import node_summary, understood
from .nodes import Activity, RayUnreachable
from .pods import Pod

#: Short, since one head that hangs holds up the answer about all clusters.
_TIMEOUT = 4.0
#: Ray gives a node's use only as text, one resource a line.
_RESOURCE = re.compile(r"(?m)^ *([0-9.]+)/([0-9.]+) (CPU|GPU)(?: |$)")
_UNKNOWN = dict.fromkeys(("cpus", "gpus", "running_jobs", "idle_seconds", "busy_with"))
_MOST_NAMED = 10


def read_usage(client: Client, head: Pod | None, port: int) -> Json:
    """Never fails: what could not be learned is None, and `error` says why."""
    if not head or not head.ray_running:
        return {**_UNKNOWN, "error": "no head runs"}
    fetch = partial(_get, Dashboard(client, head, port))
    try:
        usage = understood(
            lambda: parse_usage(node_summary(fetch), read_activity(fetch), head.ray_started, client.now())
        )
    except RayOpsError as error:
        return {**_UNKNOWN, "error": str(error)}
    return {**usage, "error": None}


def _get(dashboard: Dashboard, path: str) -> Any:
    answer = dashboard.request("GET", path, timeout=_TIMEOUT)
    if answer.status != 200:
        raise RayUnreachable(f"the dashboard answered {answer.status} to {path.partition('?')[0]}")
    return json.loads(answer.body)


def parse_usage(summary: Json, activity: Activity, head_started: float, now: float) -> Json:
    by_node = summary.get("nodeLogicalResources") or {}
    lines = _RESOURCE.findall("\n".join(by_node.values()))

    def share(resource: str) -> Json | None:
        used, total = (sum(float(line[column]) for line in lines if line[2] == resource) for column in (0, 1))
        # Ray has no figures in its first seconds.
        return {"used": round(used, 3), "total": round(total, 3)} if by_node else None

    last_work = max([head_started, *((job.get("end_time") or 0) / 1000 for job in activity.jobs)])
    return {
        "cpus": share("CPU"),
        "gpus": share("GPU"),
        "running_jobs": len(running_jobs(activity.jobs)),
        "idle_seconds": None if activity.busy_with else max(0, int(now - last_work)),
        "busy_with": list(activity.busy_with[:_MOST_NAMED]),
    }
