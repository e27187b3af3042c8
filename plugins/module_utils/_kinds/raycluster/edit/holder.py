"""Chooses the kind of object that holds a cluster's record."""

from __future__ import annotations

import dataclasses

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGER
from ...._kube.client import Client
from ...._kube.resources import RAY_CLUSTER
from ...._manifest.raycluster.autoscaling import RESIZE_ANNOTATION, resizes_in_place
from ...._manifest.raycluster.images import running_release
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_CONFIG_MAP, IN_RAYCLUSTER
from ...._store.records import read_raycluster

#: Marks the collection's own CRD. Discovery shows categories to anyone; the CRD itself only to administrators.
CRD_CATEGORY = "rayops"
_KINDS = {"configmap": IN_CONFIG_MAP, "custom_resource": IN_RAYCLUSTER}
_FIRST_RAY_WITH_A_HOST = (2, 41)
_INSTALL = "A cluster administrator has to run, once: ansible-playbook rayops.k8s.install_ray_crd"


def installed_crd(client: Client) -> str:
    """ "ours", "other" (KubeRay's) or "" for none."""
    entry = next((item for item in client.served(RAY_CLUSTER.api_version) if item["name"] == RAY_CLUSTER.plural), None)
    return "" if entry is None else "ours" if CRD_CATEGORY in entry.get("categories", ()) else "other"


def with_record_kind(client: Client, live: ClusterRecord | None, target: ClusterRecord, option: str) -> ClusterRecord:
    target = dataclasses.replace(target, holder=_holder(client, live, target, option))
    via_keeper = target.spec.autoscaling and target.holder == IN_CONFIG_MAP
    if via_keeper:
        _check_the_keeper_can_answer(target)
    return target.with_settings(autoscaler_via_keeper=via_keeper)


def _holder(client: Client, live: ClusterRecord | None, target: ClusterRecord, option: str) -> str:
    kind = live.holder if live and option == "auto" else _KINDS.get(option)
    if live and kind == live.holder:
        return live.holder
    if target.state.takeover and not live:
        if kind == IN_RAYCLUSTER:
            raise RayOpsError("record is custom_resource, and KubeRay would go on managing that. Leave record out.")
        return IN_CONFIG_MAP
    crd = installed_crd(client)
    if kind == IN_RAYCLUSTER and not crd:
        raise RayOpsError(f"record is custom_resource, and this Kubernetes cluster has no RayCluster CRD. {_INSTALL}")
    if live:
        raise RayOpsError(
            f"RayCluster {live.name} is recorded in a {live.holder}, and a cluster keeps its kind of record. Tear the "
            "cluster down and deploy it again, or deploy the new manifest under another name and move the work there."
        )
    if crd and read_raycluster(client, target.name):
        raise RayOpsError(
            f"A RayCluster {target.name} exists in namespace {client.namespace} that {MANAGER} did not create, so "
            "it is left alone. Choose another name, or take it over from KubeRay with adopt: true."
        )
    # Rights that do not come from RBAC, such as those of EKS's access policies, do not grow with the CRD.
    return kind or (IN_RAYCLUSTER if crd == "ours" and client.may("create", RAY_CLUSTER) else IN_CONFIG_MAP)


def _check_the_keeper_can_answer(target: ClusterRecord) -> None:
    spec, why = target.spec, ""
    if (running_release(spec) or _FIRST_RAY_WITH_A_HOST) < _FIRST_RAY_WITH_A_HOST:
        why = "Before Ray 2.41 the autoscaler can ask only the API server itself"
    elif resizes_in_place(spec):
        why = f"The annotation {RESIZE_ANNOTATION} has the autoscaler patch Pods"
    elif not target.has_keeper:
        why = "With keeper: false, nothing answers Ray's autoscaler"
    if why:
        raise RayOpsError(
            f"{why}, so RayCluster {spec.name} would need a RayCluster object as its record. Change that, or deploy "
            f"a new cluster with record: custom_resource. For that, the CRD must be there. {_INSTALL}"
        )
