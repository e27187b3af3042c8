"""Whether anything of a user's runs on a cluster."""

from __future__ import annotations

from typing import NamedTuple

from .._common.objects import Json
from .dashboard import Dashboard
from .jobs import ENDED
from .state import is_truncated, listing, understood

#: Ray's libraries leave detached actors in these, and in namespaces that start with an underscore.
_RAYS_NAMESPACES = ("serve", "AutoscalingRequester", "AutoscalingCoordinator")


class Activity(NamedTuple):
    is_busy: bool
    #: Differs once another job or driver has run.
    history: frozenset[str] = frozenset()


def read_activity(dashboard: Dashboard) -> Activity:
    """Raises RayUnreachable unless Ray has answered every question."""

    def read() -> Activity:
        jobs = dashboard.get_json("/api/jobs/")
        if any(job["status"] not in ENDED for job in jobs):
            return Activity(is_busy=True)
        tasks, actors = (
            dashboard.get_json(path)["data"]["result"]
            for path in (listing("tasks", "RUNNING"), listing("actors", "DEAD", "!="))
        )
        is_busy = (
            is_truncated(actors)
            or any(task.get("type", "NORMAL_TASK") == "NORMAL_TASK" for task in tasks["result"])
            or not all(map(_is_rays_own, actors["result"]))
        )
        # An application that has scaled to zero has no replica. Only Serve knows of it.
        if not is_busy and any(actor["ray_namespace"] == "serve" for actor in actors["result"]):
            is_busy = bool(dashboard.get_json("/api/serve/applications/")["applications"])
        return Activity(is_busy, frozenset(f"{job.get('submission_id')} {job.get('start_time')}" for job in jobs))

    return understood(read)


def _is_rays_own(actor: Json) -> bool:
    namespace = actor.get("ray_namespace") or ""
    return namespace.startswith("_") or namespace in _RAYS_NAMESPACES
