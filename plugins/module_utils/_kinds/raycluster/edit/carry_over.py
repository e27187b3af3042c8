"""What a new spec has to keep of the old one while Pods are still in between."""

from __future__ import annotations

import copy
import dataclasses

from ...._common.objects import Json
from ...._ray.pods import PodIndex
from ...._render.revision import revision
from ...._store.encoding import compact
from ...._store.raycluster import ClusterRecord, ClusterState
from ...._store.record import IN_RAYCLUSTER
from ..observe.replicas import replicas_of
from ..observe.snapshot import Snapshot
from ..plan.head import outdated_head, workers_go_with

#: For proven templates. An object's annotations hold 256 KiB, and a ConfigMap 1 MiB, of which the spec may take half.
_ROOM_IN_ANNOTATIONS, _ROOM_IN_DATA = 160 * 1024, 400 * 1024


def _groups(record: ClusterRecord) -> dict[str, Json]:
    return {group["groupName"]: group for group in record.document["spec"].get("workerGroupSpecs", ())}


def hold_bounds(live: ClusterRecord, target: ClusterRecord, pods: PodIndex) -> ClusterRecord:
    """Ray's autoscaler stops workers above a bound, busy or not, so it sees a lower one only after the drain."""
    if not live.spec.autoscaling or target.spec.suspended:
        return target
    stored, wanted, pending = _groups(live), _groups(target), {}
    groups = []
    for name in dict.fromkeys([*stored, *wanted]):
        group = copy.deepcopy(wanted.get(name) or {**stored[name], "replicas": 0, "minReplicas": 0})
        bound = wanted[name]["maxReplicas"] if name in wanted else None
        if name in stored and len(replicas_of(pods.workers_by_group.get(name, ()))) > (bound or 0):
            if bound is None or bound < stored[name]["maxReplicas"]:
                group["maxReplicas"], pending[name] = stored[name]["maxReplicas"], bound
        elif bound is None:
            continue
        groups.append(group)
    document = {**target.document, "spec": {**target.document["spec"], "workerGroupSpecs": groups}}
    return dataclasses.replace(target, document=document).with_state(pending_bounds=pending)


def bounds_are_met(snapshot: Snapshot) -> bool:
    workers = snapshot.pods.workers_by_group
    pending = snapshot.record.state.pending_bounds
    return all(len(replicas_of(workers.get(name, ()))) <= (bound or 0) for name, bound in pending.items())


def keep_proven_templates(live: ClusterRecord, snapshot: Snapshot, warnings: list[str]) -> ClusterRecord:
    """Stores each changed group's last template that became Ready, to replace lost Pods from."""
    target = snapshot.record
    before, after = live.spec, target.spec
    head = outdated_head(after, snapshot)
    all_go = (head and workers_go_with(after, head)) or target.state.requeues > live.state.requeues
    if after.upgrade_strategy == "None" or all_go:
        return target.with_state(proven={})
    proven = dict(target.state.proven)
    for group in before.groups:
        if _has_ready(snapshot.pods, group.name, revision(before, group)):
            proven[group.name] = _groups(live)[group.name]
    proven = without_superseded(target.with_state(proven=proven), snapshot.pods).proven
    annotations = target.document["metadata"].get("annotations", {})
    room = _ROOM_IN_ANNOTATIONS - len(compact(annotations)) if target.holder == IN_RAYCLUSTER else _ROOM_IN_DATA
    for name in sorted(proven, key=lambda name: -len(compact(proven[name]))):
        if len(compact(proven)) > room:
            del proven[name]
            warnings.append(
                f"Worker group {name} is too large for the record to hold its earlier template too. Until the rollout "
                "has ended, lost Pods are replaced from the new one."
            )
    return target.with_state(proven=proven)


def without_superseded(record: ClusterRecord, pods: PodIndex) -> ClusterState:
    """Once a Pod of the current template is Ready, that template is the proven one."""
    if not record.state.proven:
        return record.state
    spec = record.spec
    unproven = {group.name for group in spec.groups if not _has_ready(pods, group.name, revision(spec, group))}
    return record.with_state(proven={name: g for name, g in record.state.proven.items() if name in unproven}).state


def _has_ready(pods: PodIndex, group: str, wanted: str) -> bool:
    return any(pod.ready and pod.revision == wanted for pod in pods.workers_by_group.get(group, ()))
