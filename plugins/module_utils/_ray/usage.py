"""What a cluster's Ray is using, and since when it has had no work: two calls."""

from __future__ import annotations

import json
import re
import secrets
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kube.client import Client
from .dashboard import Dashboard
from .nodes import RayUnreachable
from .pods import Pod

#: Short, since one head that hangs holds up the answer about all clusters.
_TIMEOUT = 4.0
#: Ray gives a node's use only as text, one resource a line.
_RESOURCE = re.compile(r"(?m)^ *([0-9.]+)/([0-9.]+) (CPU|GPU)(?: |$)")
_UNKNOWN = dict.fromkeys(("cpus", "gpus", "running_jobs", "idle_seconds"))


def read_usage(client: Client, head: Pod | None, port: int) -> Json:
    """Never fails: what could not be learned is None, and `error` says why."""
    if not head or not head.ray_running:
        return {**_UNKNOWN, "error": "no head runs"}
    dashboard = Dashboard(client, head, port)
    try:
        nodes = _get(dashboard, f"/nodes?view=summary&nocache=1&unique={secrets.token_hex(4)}")
        started = head.ray.started if head.ray else head.created
        return {**parse_usage(nodes, _get(dashboard, "/api/jobs/"), started, client.now()), "error": None}
    except RayOpsError as error:
        return {**_UNKNOWN, "error": str(error)}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        return {**_UNKNOWN, "error": f"the dashboard's answer has an unknown form ({error!r})"}


def _get(dashboard: Dashboard, path: str) -> Any:
    answer = dashboard.request("GET", path, timeout=_TIMEOUT)
    if answer.status != 200:
        raise RayUnreachable(f"the dashboard answered {answer.status} to {path.partition('?')[0]}")
    return json.loads(answer.body)


def parse_usage(nodes: Json, jobs: list[Json], head_started: float, now: float) -> Json:
    by_node = nodes["data"].get("nodeLogicalResources") or {}
    lines = _RESOURCE.findall("\n".join(by_node.values()))
    running = sum(job["status"] in ("PENDING", "RUNNING") for job in jobs)
    if not by_node:
        # Ray has no figures in its first seconds.
        return {**_UNKNOWN, "running_jobs": running}
    cpus, gpus = (
        {
            "used": round(sum(float(used) for used, _, name in lines if name == resource), 3),
            "total": round(sum(float(total) for _, total, name in lines if name == resource), 3),
        }
        for resource in ("CPU", "GPU")
    )
    last_work = max([head_started, *((job.get("end_time") or 0) / 1000 for job in jobs)])
    is_busy = running or cpus["used"] or gpus["used"]
    idle = None if is_busy else max(0, int(now - last_work))
    return {"cpus": cpus, "gpus": gpus, "running_jobs": running, "idle_seconds": idle}
