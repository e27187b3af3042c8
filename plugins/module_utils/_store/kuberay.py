"""A cluster that KubeRay's operator manages, seen as a record that is never written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._common.errors import RayOpsError
from .._common.objects import Json, owner_in
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import RAY_CLUSTER, SERVICE
from .._manifest.findings import Findings
from .._manifest.raycluster.fields import cluster_fields
from .._render.labels import CLUSTER
from .custom_resource import is_record
from .encoding import kept_metadata
from .raycluster import ClusterRecord
from .record import IN_RAYCLUSTER
from .records import read_record

KUBERAY = "kuberay"
#: It repeats the manifest as text, credentials too.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class KubeRayCluster(ClusterRecord):
    @property
    def has_keeper(self) -> bool:
        return False

    @property
    def kuberay_uid(self) -> str:
        return self.uid

    def owns(self, metadata: Json) -> bool:
        return is_kuberays(metadata, self.name, self.uid)

    def as_object(self) -> Json:
        return {**super().as_object(), "managed_by": KUBERAY}


def operator_takes(owner: str, uid: str) -> bool:
    """Of a Pod or another object with the cluster's label. The operator goes by that, also where there is no owner."""
    return bool(uid) and owner in ("", uid)


def is_kuberays(metadata: Json, cluster: str, uid: str) -> bool:
    owner, is_labelled = owner_in(metadata), (metadata.get("labels") or {}).get(CLUSTER) == cluster
    return operator_takes(owner, uid) and bool(owner or is_labelled)


def read_cluster(
    client: Client, name: str, read_own: Callable[[str], ClusterRecord | None] | None = None
) -> ClusterRecord | None:
    """The collection's or KubeRay's, for a caller that only looks at it or talks to its Ray."""
    try:
        own = read_own(name) if read_own else read_record(client, ClusterRecord, name)
        return own or read_kuberay(client, name)
    except ApiError as error:
        # The keeper's Role for a job on KubeRay's cluster names no ConfigMap of that cluster.
        theirs = read_kuberay(client, name) if error.is_permission else None
        if not theirs:
            raise
        return theirs


def read_kuberay(client: Client, name: str) -> KubeRayCluster | None:
    try:
        found = client.get(RAY_CLUSTER, name)
    except ApiError as error:
        # `edit` has no right to KubeRay's kinds, so a refusal matters only where there is such a cluster.
        if not error.is_permission or _has_a_service(client, name):
            raise
        return None
    return _decode(found) if found and not is_record(found) else None


def list_kuberay(client: Client) -> list[KubeRayCluster]:
    try:
        found = client.list_all(RAY_CLUSTER, lambda one: None if is_record(one) else _decode(one))[0]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return []
    return list(filter(None, found))


def managed_by_kuberay(client: Client, name: str) -> RayOpsError:
    return RayOpsError(
        f"RayCluster {name} in namespace {client.namespace} is managed by KubeRay, so it is left alone. Change its "
        "RayCluster object, or take the cluster over by a deploy with adopt: true."
    )


def _has_a_service(client: Client, name: str) -> bool:
    try:
        return any(client.list_all(SERVICE, _is_a_rayclusters, labelSelector=f"{CLUSTER}={name}")[0])
    except ApiError as error:
        if not error.is_permission:
            raise
        return False


def _is_a_rayclusters(obj: Json) -> bool:
    return any(owner["kind"] == IN_RAYCLUSTER for owner in obj["metadata"].get("ownerReferences", ()))


def _decode(raycluster: Json) -> KubeRayCluster | None:
    metadata = kept_metadata(raycluster)
    spec = cluster_fields(raycluster.get("spec"), "spec", Findings())
    if not spec or "headGroupSpec" not in spec:
        return None
    written = {
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "labels": metadata.get("labels"),
        "annotations": {key: value for key, value in metadata.get("annotations", {}).items() if key != _LAST_APPLIED},
    }
    return KubeRayCluster(
        document={
            "apiVersion": RAY_CLUSTER.api_version,
            "kind": RAY_CLUSTER.kind,
            "metadata": {key: value for key, value in written.items() if value},
            "spec": spec,
        },
        generation=metadata["generation"],
        status=raycluster.get("status") or {},
        metadata=metadata,
        holder=IN_RAYCLUSTER,
    )
