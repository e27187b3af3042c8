"""Plans the generated objects other than Pods."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGER, Json, Ref, owner_uid
from ..._common.words import listed
from ..._manifest.raycluster.model import ClusterSpec
from ..._reconcile.fields import merge_patch, with_fields
from ..._render.labels import CLUSTER
from ..._render.revision import revision
from .desired import RETAIN, is_marked
from .model import ObjectChange, Plan
from .snapshot import Snapshot

#: Kinds that no Pod depends on, which go as soon as their feature is turned off.
_FREE_STANDING = frozenset({"Ingress", "Route", "PodDisruptionBudget"})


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
    """A retained claim has no owner, and belongs to whichever cluster has its name."""
    if is_marked(live, RETAIN) and not owner_uid(live):
        return bool(live["metadata"].get("labels", {}).get(CLUSTER) == snapshot.record.name)
    return bool(snapshot.record.uid) and owner_uid(live) == snapshot.record.uid


def removable(snapshot: Snapshot) -> dict[Ref, Json]:
    return {
        ref: live for ref, live in snapshot.objects.items() if is_owned(live, snapshot) and not is_marked(live, RETAIN)
    }


def plan_objects(spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, pods: Plan) -> list[ObjectChange]:
    changes = [plan_object(desired, snapshot) for desired in objects]
    wanted = set(map(Ref.of, objects))
    unused = [(ref, live) for ref, live in removable(snapshot).items() if ref not in wanted]
    if unused and _old_pods_remain(spec, snapshot, pods):
        unused = [(ref, live) for ref, live in unused if ref.kind in _FREE_STANDING]
    deletions = [
        ObjectChange("delete", ref, {}, live) for ref, live in unused if "deletionTimestamp" not in live["metadata"]
    ]
    return [change for change in changes if change] + deletions


def plan_object(desired: Json, snapshot: Snapshot) -> ObjectChange | None:
    ref = Ref.of(desired)
    live = snapshot.objects.get(ref)
    if live is None:
        return ObjectChange("create", ref, with_fields(desired))
    if not is_owned(live, snapshot):
        return None
    if ref.kind == "Service":
        return plan_service(desired, live)
    patch = merge_patch(desired, live)
    if is_marked(desired, RETAIN) != is_marked(live, RETAIN):
        # Whoever applies this puts in the owner that the claim should now have, if any.
        patch["metadata"]["ownerReferences"] = []
    return ObjectChange("update", ref, patch, live) if patch else None


def plan_service(desired: Json, live: Json) -> ObjectChange | None:
    ref, spec = Ref.of(desired), desired["spec"]
    live_address = live["spec"].get("clusterIP")
    if (spec.get("clusterIP") == "None") != (live_address == "None") or spec.get(
        "clusterIP", live_address
    ) != live_address:
        # A Service's address cannot change in place.
        return ObjectChange("replace", ref, with_fields(desired), live)
    # A selector is ours as a whole: one more label in it would cut the Pods off.
    extra = live["spec"].get("selector", {}).keys() - spec["selector"].keys()
    patch = merge_patch(desired, live, also={"spec": {"selector": dict.fromkeys(extra)}})
    if not patch:
        return None
    changed = patch.get("spec", {})
    if changed.get("ports") and spec.get("type") in ("NodePort", "LoadBalancer"):
        changed["ports"] = _with_node_ports(changed["ports"], live["spec"].get("ports", ()))
    return ObjectChange("update", ref, patch, live)


def _with_node_ports(ports: list[Json], live_ports: Sequence[Json]) -> list[Json]:
    """Keeps each allocated node port, whether its port was renumbered or renamed."""
    ports = copy.deepcopy(ports)
    for identity in ("name", "port"):
        for port in ports:
            taken = {other.get("nodePort") for other in ports}
            for live in live_ports:
                if live.get(identity) == port.get(identity) and live.get("nodePort") not in taken:
                    port.setdefault("nodePort", live["nodePort"])
    return ports


def _old_pods_remain(spec: ClusterSpec, snapshot: Snapshot, plan: Plan) -> bool:
    """Pods of an earlier spec may still need the Secret, policy or Service that the new one drops."""
    current = {group.name: revision(spec, group) for group in (spec.head, *spec.groups)}
    going = {removal.pod.uid for removal in plan.delete}
    return any(
        pod.revision != current.get(pod.group) and not pod.terminating and pod.uid not in going for pod in snapshot.pods
    )
