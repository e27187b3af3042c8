"""Turns the names of workers to remove into UIDs in the record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...._common.errors import RayOpsError
from ...._ray.pods import Pod, PodIndex
from ...._store.raycluster import ClusterRecord


class Named(NamedTuple):
    record: ClusterRecord
    #: How many of the named replicas the count does not allow for yet.
    newly_leaving: int
    unknown: tuple[str, ...]


def resolve_names(record: ClusterRecord, pods: PodIndex, group: str, names: Sequence[str]) -> Named:
    if not names:
        return Named(record, 0, ())
    by_name = {pod.name: pod for pod in pods}
    named = [by_name[name] for name in names if name in by_name]
    for pod in named:
        if pod.is_head or pod.group != group:
            actual = "the head" if pod.is_head else f"a worker of group {pod.group}"
            raise RayOpsError(
                f"Pod {pod.name} is {actual}, not a worker of group {group}. Take it out of the workers to delete."
            )
    stored = set(record.state.removals)
    specs = [one for one in record.spec.groups if one.name == group]
    by_ray = {name for one in specs for name in one.workers_to_delete}
    members = pods.workers_by_group.get(group, ())
    going = {_replica(pod) for pod in members if pod.terminating or pod.uid in stored or pod.name in by_ray}
    draining = {_replica(pod) for pod in members if pod.drain}
    chosen = {_replica(pod) for pod in named} - going
    removals = (*record.state.removals, *sorted(pod.uid for pod in members if _replica(pod) in chosen))
    unknown = tuple(dict.fromkeys(name for name in names if name not in by_name))
    # An earlier scale-down may have lowered the count already, for workers that could not go yet.
    counted = len({_replica(pod) for pod in members} - going - draining)
    surplus = max(counted - sum(one.desired_replicas for one in specs), 0)
    return Named(record.with_state(removals=removals), max(len(chosen - draining) - surplus, 0), unknown)


def _replica(pod: Pod) -> str:
    return pod.replica_name or pod.uid
