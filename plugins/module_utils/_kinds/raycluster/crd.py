"""The collection's own RayCluster CRD: just enough for Ray's autoscaler and for `kubectl get`."""

from __future__ import annotations

import time

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ..._common.words import listed
from ..._engine.actions import ActionLog
from ..._engine.context import Wait
from ..._engine.objects.live import read_objects, write_objects
from ..._engine.objects.plan import plan_objects
from ..._kube.client import Client
from ..._kube.resources import CLUSTER_ROLE, CRD, RAY_CLUSTER, api_root
from ..._manifest.raycluster.model import MAX_REPLICAS
from .edit.holder import CRD_CATEGORY, installed_crd

CRD_NAME = "rayclusters.ray.io"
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
        "metadata": {"name": CRD_NAME, "labels": {MANAGED_BY: MANAGER}},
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


def apply_crd(client: Client, log: ActionLog, *, present: bool) -> bool:
    """Returns whether the CRD is somebody else's."""
    crd = client.get(CRD, CRD_NAME)
    foreign = bool(crd) and not _is_ours(crd)
    objects = [_render_role(_READ, "view"), _render_role(_READ + _WRITE, "edit", "admin")]
    objects = objects if foreign else [render_crd(), *objects]
    if crd and not foreign and not present:
        _refuse_while_used(client)
    live = read_objects(client, map(Ref.of, objects))
    for ref, obj in live.items():
        if present and not _is_ours(obj):
            raise RayOpsError(f"{ref.kind} {ref.name} was not made by {MANAGER}, which needs that name. Remove it.")
    ours = {ref: obj for ref, obj in live.items() if _is_ours(obj)}
    write_objects(client, plan_objects(objects if present else (), ours), log)
    return foreign


def _is_ours(live: Json | None) -> bool:
    return bool(
        live
        and live["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER
        and (live["kind"] != CRD.kind or CRD_CATEGORY in live["spec"]["names"].get("categories", ()))
    )


def _refuse_while_used(client: Client) -> None:
    path = f"{api_root(RAY_CLUSTER.api_version)}/{RAY_CLUSTER.plural}"
    found = client.request("GET", path, RAY_CLUSTER.plural, query={"limit": "20"})["items"]
    if found:
        names = [f"{item['metadata']['namespace']}/{item['metadata']['name']}" for item in found]
        raise RayOpsError(f"Removing the CRD would delete the RayClusters {listed(names)}. Tear them down first.")


def await_crd(client: Client, since: float, *, present: bool, foreign: bool) -> Wait | None:
    """So that the next task finds the CRD served and its rights granted, or finds neither."""
    served = foreign or bool(installed_crd(Client(client.transport, client.namespace))) == present
    roles = [client.get(CLUSTER_ROLE, name) for name in ("edit", "admin")] if present else []
    aggregating = [role for role in roles if role and "aggregationRule" in role]
    if served and all(
        any("rayclusters/status" in r.get("resources", ()) and "update" in r["verbs"] for r in role["rules"])
        for role in aggregating
    ):
        return None
    if time.monotonic() - since > _USABLE_WITHIN:
        raise RayOpsError(
            f"The change to the CRD {CRD_NAME} has not taken effect after {_USABLE_WITHIN:.0f} s. "
            "Look at its status, and at the health of the controller manager."
        )
    return Wait(0.2)
