"""Chooses the kind of object that holds a cluster's record, and what else depends on the Kubernetes cluster."""

from __future__ import annotations

import dataclasses

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGER
from ..._kube.client import Client
from ..._kube.resources import RAY_CLUSTER
from ..._store.raycluster import ClusterRecord
from ..._store.record import IN_CONFIG_MAP, IN_RAYCLUSTER
from ..._store.records import read_raycluster

#: Marks the collection's own CRD. Discovery shows categories to anyone; the CRD itself only to administrators.
CRD_CATEGORY = "rayops"
_KINDS = {"configmap": IN_CONFIG_MAP, "custom_resource": IN_RAYCLUSTER}
_INSTALL = "A cluster administrator has to run, once: ansible-playbook rayops.k8s.install_ray_crd"


def installed_crd(client: Client) -> str:
    """ "ours", "other" (KubeRay's) or "" for none."""
    entry = next((item for item in client.served(RAY_CLUSTER.api_version) if item["name"] == RAY_CLUSTER.plural), None)
    return "" if entry is None else "ours" if CRD_CATEGORY in entry.get("categories", ()) else "other"


def with_record_kind(client: Client, live: ClusterRecord | None, target: ClusterRecord, option: str) -> ClusterRecord:
    kind = live.holder if live and option == "auto" else _KINDS.get(option)
    autoscaling = target.spec.autoscaling
    if live and kind == live.holder and (kind == IN_RAYCLUSTER or not autoscaling):
        return target
    crd = installed_crd(client)
    if (autoscaling or kind == IN_RAYCLUSTER) and not crd:
        why = "Ray's autoscaler reads and patches a RayCluster object" if autoscaling else "record is custom_resource"
        raise RayOpsError(f"{why}, and this Kubernetes cluster has no RayCluster CRD. {_INSTALL}")
    if live:
        raise RayOpsError(
            f"RayCluster {live.name} is recorded in a {live.holder}, and a cluster keeps its kind of record"
            f"{', but autoscaling needs a RayCluster' if autoscaling else ''}. Tear the cluster down and deploy it "
            "again, or deploy the new manifest under another name and move the work there."
        )
    if not kind:
        # Rights that do not come from RBAC, such as those of EKS's access policies, do not grow with the CRD.
        usable = crd == "ours" and (autoscaling or client.may("create", RAY_CLUSTER))
        kind = IN_RAYCLUSTER if usable else IN_CONFIG_MAP
    if crd and read_raycluster(client, target.name):
        raise RayOpsError(
            f"A RayCluster {target.name} exists in namespace {client.namespace} that {MANAGER} did not create, so "
            "it is left alone. Choose another name, or delete that one first."
        )
    if autoscaling and kind == IN_CONFIG_MAP:
        fix = "Set record: custom_resource"
        fix += (
            "." if crd == "ours" else ", but only if no KubeRay operator watches this namespace: the CRD is not ours."
        )
        raise RayOpsError(f"Ray's autoscaler reads and patches a RayCluster object, not a ConfigMap. {fix}")
    return dataclasses.replace(target, holder=kind)


def with_platform(client: Client, target: ClusterRecord) -> ClusterRecord:
    """On OpenShift, `enableIngress` means a Route."""
    if not target.document["spec"]["headGroupSpec"].get("enableIngress"):
        return target
    settings = {key: value for key, value in target.state.settings.items() if key != "openshift"}
    return target.with_state(settings={**settings, **({"openshift": True} if is_openshift(client) else {})})


def is_openshift(client: Client) -> bool:
    return bool(client.served("route.openshift.io/v1"))
