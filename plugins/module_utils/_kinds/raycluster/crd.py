"""The collection's own RayCluster CRD: just enough for Ray's autoscaler and for `kubectl get`."""

from __future__ import annotations

import time

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ..._common.words import listed
from ..._kube.client import Client
from ..._kube.resources import CLUSTER_ROLE, CRD, RAY_CLUSTER, api_root
from ..._manifest.raycluster.model import MAX_REPLICAS
from ..._reconcile.actions import ActionLog
from ..._reconcile.companion import sync
from ..._reconcile.fields import merge_patch, with_fields
from .holder import CRD_CATEGORY, installed_crd
from .model import ObjectChange
from .observe import read_objects

_NAME = "rayclusters.ray.io"
_READ, _WRITE = ["get", "list", "watch"], ["create", "update", "patch", "delete"]
_USABLE_WITHIN = 60.0
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_COLUMNS = (
    ("Desired workers", "integer", ".status.desiredWorkerReplicas"),
    ("Available workers", "integer", ".status.availableWorkerReplicas"),
    ("Ready workers", "integer", ".status.readyWorkerReplicas"),
    ("CPUs", "string", ".status.desiredCPU"),
    ("Memory", "string", ".status.desiredMemory"),
    ("GPUs", "string", ".status.desiredGPU"),
    ("Status", "string", ".status.state"),
    ("Age", "date", ".metadata.creationTimestamp"),
)


def render_crd() -> Json:
    defaults = {"replicas": 0, "minReplicas": 0, "maxReplicas": MAX_REPLICAS, "numOfHosts": 1}
    counts = {name: {"type": "integer", "minimum": 0, "default": value} for name, value in defaults.items()}
    group = {**_OPEN, "required": ["groupName"], "properties": {"groupName": {"type": "string"}, **counts}}
    groups = {"type": "array", "items": group, "default": []}
    spec = {**_OPEN, "required": ["headGroupSpec"], "properties": {"headGroupSpec": _OPEN, "workerGroupSpecs": groups}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": name, "type": kind, "jsonPath": path} for name, kind, path in _COLUMNS],
        "schema": {
            "openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": _OPEN}}
        },
    }
    names = {"kind": "RayCluster", "plural": "rayclusters", "singular": "raycluster", "categories": [CRD_CATEGORY]}
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.kind,
        "metadata": {"name": _NAME, "labels": {MANAGED_BY: MANAGER}},
        "spec": {"group": "ray.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _render_role(verbs: list[str], *aggregated_to: str) -> Json:
    labels = {f"rbac.authorization.k8s.io/aggregate-to-{role}": "true" for role in aggregated_to}
    return {
        "apiVersion": CLUSTER_ROLE.api_version,
        "kind": CLUSTER_ROLE.kind,
        "metadata": {"name": f"rayops-rayclusters-{aggregated_to[0]}", "labels": {**labels, MANAGED_BY: MANAGER}},
        "rules": [{"apiGroups": ["ray.io"], "resources": ["rayclusters", "rayclusters/status"], "verbs": verbs}],
    }


def converge_crd(client: Client, log: ActionLog, *, present: bool, check_mode: bool) -> list[str]:
    """Returns warnings."""
    crd = client.get(CRD, _NAME)
    foreign = bool(crd) and not _is_ours(crd)
    objects = [_render_role(_READ, "view"), _render_role(_READ + _WRITE, "edit", "admin")]
    objects = objects if foreign else [render_crd(), *objects]
    if crd and not foreign and not present:
        _refuse_while_used(client)

    def plan() -> list[ObjectChange]:
        live = read_objects(client, map(Ref.of, objects))
        return [change for change in (_plan(obj, live.get(Ref.of(obj)), present=present) for obj in objects) if change]

    sync(client.dry_run() if check_mode else client, plan, log)
    if not check_mode and (log.to_json() or present):
        _await(client, present=present, foreign=foreign)
    if foreign:
        return [
            f"The CRD {_NAME} was not installed by {MANAGER}, and is left as it is. "
            "Where no KubeRay operator runs, use it with record: custom_resource."
        ]
    return []


def _is_ours(live: Json | None) -> bool:
    return bool(
        live
        and live["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER
        and (live["kind"] != CRD.kind or CRD_CATEGORY in live["spec"]["names"].get("categories", ()))
    )


def _plan(desired: Json, live: Json | None, *, present: bool) -> ObjectChange | None:
    ref = Ref.of(desired)
    if not present:
        return ObjectChange("delete", ref, {}, live) if _is_ours(live) else None
    if not live:
        return ObjectChange("create", ref, with_fields(desired))
    if not _is_ours(live):
        raise RayOpsError(f"{ref.kind} {ref.name} was not made by {MANAGER}, which needs that name. Remove it.")
    patch = merge_patch(desired, live)
    return ObjectChange("update", ref, patch, live) if patch else None


def _refuse_while_used(client: Client) -> None:
    path = f"{api_root(RAY_CLUSTER.api_version)}/{RAY_CLUSTER.plural}"
    found = client.request("GET", path, RAY_CLUSTER.plural, query={"limit": "20"})["items"]
    if found:
        names = [f"{item['metadata']['namespace']}/{item['metadata']['name']}" for item in found]
        raise RayOpsError(f"Removing the CRD would delete the RayClusters {listed(names)}. Tear them down first.")


def _await(client: Client, *, present: bool, foreign: bool) -> None:
    """So that the next task finds the CRD served and its rights granted, or finds neither."""
    give_up = time.monotonic() + _USABLE_WITHIN
    while True:
        served = foreign or bool(installed_crd(Client(client.transport, client.namespace))) == present
        roles = [client.get(CLUSTER_ROLE, name) for name in ("edit", "admin")] if present else []
        aggregating = [role for role in roles if role and "aggregationRule" in role]
        if served and all(
            any("rayclusters/status" in r.get("resources", ()) and "update" in r["verbs"] for r in role["rules"])
            for role in aggregating
        ):
            return
        if time.monotonic() > give_up:
            raise RayOpsError(
                f"The change to the CRD {_NAME} has not taken effect after {_USABLE_WITHIN:.0f} s. "
                "Look at its status, and at the health of the controller manager."
            )
        time.sleep(0.2)
