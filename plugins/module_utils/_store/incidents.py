"""Incidents: the times that a Ray Pod, its container or a process in it has ended unasked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from .._common.objects import Json
from .encoding import compact

# An incident's `reason`.
OOM_KILLED, OOM_KILLED_BY_RAY = "OOMKilled", "OOMKilledByRay"
EVICTED, PREEMPTED, NODE_LOST, DELETED, CRASHED = "Evicted", "Preempted", "NodeLost", "Deleted", "Crashed"
FOR_MEMORY = (OOM_KILLED, OOM_KILLED_BY_RAY)
#: Of all that a record keeps. A RayCluster has its state in an annotation, and 256 KiB for all of those.
MOST_INCIDENTS, MOST_BYTES = 20, 32 * 1024


def merged(*lists: Iterable[Json]) -> tuple[Json, ...]:
    """Oldest first, and each as it was first told. The commonest kind makes room, so a crash loop hides no other."""
    by_id: dict[str, Json] = {}
    for incident in (one for incidents in lists for one in incidents):
        by_id.setdefault(incident["id"], incident)
    kept = sorted(by_id.values(), key=lambda incident: incident["time"])
    kinds = Counter(map(_kind, kept))
    while len(kept) > MOST_INCIDENTS or len(compact(kept)) > MOST_BYTES:
        most = max(kinds.values())
        kinds[_kind(kept.pop(next(at for at, one in enumerate(kept) if kinds[_kind(one)] == most)))] -= 1
    return tuple(kept)


def describe_incident(incident: Json) -> str:
    node = f" on node {incident['node']}" if incident["node"] else ""
    return f"{incident['node_type'].title()} Pod {incident['pod']}{node} {incident['message'].rstrip('.')}"


def _kind(incident: Json) -> tuple[str, str]:
    return incident["node_type"], incident["reason"]
