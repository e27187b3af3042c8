"""The one planner of plain objects: everything but Pods and records."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._common.objects import Json, Ref, owner_uid
from .fields import merge_patch, with_fields


class ObjectChange(NamedTuple):
    verb: str  # create, update, replace or delete
    ref: Ref
    #: The whole object, or for an update a merge patch.
    body: Json
    live: Json | None = None
    #: Set where it is not the client's.
    namespace: str = ""


def plan_objects(desired: Sequence[Json], ours: Mapping[Ref, Json]) -> list[ObjectChange]:
    """`ours` are the live objects that may be changed. Those that are not desired are deleted, last made first."""
    changes = [plan_object(obj, ours.get(Ref.of(obj))) for obj in desired]
    wanted = set(map(Ref.of, desired))
    unused = [ref for ref, live in ours.items() if ref not in wanted and "deletionTimestamp" not in live["metadata"]]
    return [*filter(None, changes), *(ObjectChange("delete", ref, {}, ours[ref]) for ref in reversed(unused))]


def plan_object(desired: Json, live: Json | None, *, is_generated: bool = True) -> ObjectChange | None:
    ref = Ref.of(desired)
    if live is None:
        return ObjectChange("create", ref, with_fields(desired))
    if ref.kind == "Service" and is_generated:
        return _plan_service(desired, live)
    patch = merge_patch(desired, live, is_checked=not is_generated)
    if ref.kind == "Route" and is_generated and "host" in patch.get("spec", {}):
        # OpenShift's `edit` may choose the host of a new Route, but not change it.
        return ObjectChange("replace", ref, with_fields(desired), live)
    return ObjectChange("update", ref, patch, live) if patch else None


def with_owners_mended(
    changes: Sequence[ObjectChange], live: Mapping[Ref, Json], owned: Mapping[Ref, bool], owners: Sequence[Json]
) -> list[ObjectChange]:
    """`owned` says which objects are to have `owners`. It covers one that has lost them, or is to be retained."""
    planned = {change.ref: change for change in changes}
    for ref, needs_owner in owned.items():
        change = planned.get(ref) or ObjectChange("update", ref, {}, live.get(ref))
        if change.verb == "update" and change.live and needs_owner != bool(owner_uid(change.live)):
            body = {"metadata": {"uid": change.live["metadata"]["uid"]}, **change.body}
            planned[ref] = change._replace(body=with_owners(body, owners if needs_owner else ()))
    return list(planned.values())


def with_owners(body: Json, owners: Sequence[Json]) -> Json:
    return {**body, "metadata": {**body.get("metadata", {}), "ownerReferences": list(owners)}}


def _plan_service(desired: Json, live: Json) -> ObjectChange | None:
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
