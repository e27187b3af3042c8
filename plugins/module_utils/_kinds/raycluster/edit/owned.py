"""A RayService's cluster is removed and suspended only by that service, whose traffic it has."""

from __future__ import annotations

from ...._common.errors import RayOpsError
from ...._kube.client import Client
from ...._manifest.raycluster.model import ORIGIN_NAME_LABEL
from ...._store.raycluster import ClusterRecord
from ...._store.rayservice import ServiceRecord
from ...._store.records import read_record


def refuse_if_a_service_owns(client: Client, cluster: ClusterRecord, state: str) -> None:
    name = cluster.spec.labels.get(ORIGIN_NAME_LABEL) if cluster.spec.serves else None
    service = read_record(client, ServiceRecord, name) if name else None
    if service and service.owns(cluster.metadata) and cluster.name in service.state.names and not service.deleting:
        raise RayOpsError(
            f"RayCluster {cluster.name} belongs to RayService {name}, which needs it. Nothing was changed. "
            f"Run ray_service with name: {name} and state: {state} instead."
        )
