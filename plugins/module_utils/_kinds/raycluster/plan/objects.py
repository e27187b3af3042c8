"""Plans the generated objects other than Pods."""

from __future__ import annotations

from collections.abc import Sequence

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGER, Json, Ref
from ...._common.words import listed
from ...._engine.objects.plan import ObjectChange, plan_objects, with_owners_mended
from ...._manifest.raycluster.model import ClusterSpec
from ...._render.revision import revision
from ...._store.raycluster import ClusterRecord
from ..kuberay.takeover import is_being_taken
from ..observe.snapshot import Snapshot
from .desired import RETAIN, is_marked
from .model import Plan

#: Kinds that no Pod depends on, which go as soon as their feature is turned off.
_FREE_STANDING = frozenset({"Ingress", "Route", "PodDisruptionBudget", "PodMonitor"})


def refuse_clashes(objects: Sequence[Json], snapshot: Snapshot) -> None:
    clashes = [f"Pod {pod.name}" for pod in snapshot.strangers if not pod.terminating]
    clashes += [
        f"{ref.kind} {ref.name}"
        for ref in map(Ref.of, objects)
        if ref in snapshot.objects and not is_owned(snapshot.objects[ref], snapshot)
    ]
    if clashes:
        raise RayOpsError(
            f"RayCluster {snapshot.record.name} clashes by name or label with {listed(clashes)}, which it does not "
            f"own. {MANAGER} changes only what it made: remove that, or choose another cluster name."
        )


def is_owned(live: Json, snapshot: Snapshot) -> bool:
    """A retained claim has no owner, and belongs to whichever cluster has its name, like any orphan."""
    return snapshot.record.owns(live["metadata"]) or is_being_taken(snapshot.record, live["metadata"])


def removable(snapshot: Snapshot) -> dict[Ref, Json]:
    return {
        ref: live for ref, live in snapshot.objects.items() if is_owned(live, snapshot) and not is_marked(live, RETAIN)
    }


def plan_generated(spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, pods: Plan) -> list[ObjectChange]:
    live = snapshot.objects
    ours = {ref: obj for ref, obj in live.items() if is_owned(obj, snapshot)}
    desired = {Ref.of(obj): obj for obj in objects if Ref.of(obj) in ours or Ref.of(obj) not in live}
    unused = removable(snapshot).keys() - desired.keys()
    if unused and _old_pods_remain(spec, snapshot, pods):
        unused = {ref for ref in unused if ref.kind in _FREE_STANDING}
    changes = plan_objects(list(desired.values()), {ref: ours[ref] for ref in ours if ref in desired or ref in unused})
    owned = {ref: not is_marked(obj, RETAIN) for ref, obj in desired.items()}
    return with_owners_mended(changes, ours, owned, snapshot.record.owner_references())


def owners_of(body: Json, record: ClusterRecord) -> list[Json]:
    if body["kind"] == "Pod":
        return record.pod_owners()
    return [] if is_marked(body, RETAIN) else record.owner_references()


def _old_pods_remain(spec: ClusterSpec, snapshot: Snapshot, plan: Plan) -> bool:
    """Pods of an earlier spec may still need the Secret, policy or Service that the new one drops."""
    current = {group.name: revision(spec, group) for group in (spec.head, *spec.groups)}
    going = {removal.pod.uid for removal in plan.delete}
    return any(
        pod.revision != current.get(pod.group) and not pod.terminating and pod.uid not in going for pod in snapshot.pods
    )
