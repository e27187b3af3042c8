"""Reads a RayService's clusters, and what Serve says on each."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import owner_uid
from ..._common.redact import Scrubber, secrets_in
from ..._diagnose.pod_secrets import PodSecrets
from ..._kube.client import Client
from ..._kube.resources import POD, SERVICE
from ..._manifest.rayservice.serve_config import with_readable_config
from ..._manifest.rayservice.spec import KIND
from ..._ray.dashboard import Dashboard
from ..._ray.pods import Pod
from ..._ray.serve import Hide, ServeRefused, read_serve
from ..._render.labels import CLUSTER, SERVE
from ..._render.ports import dashboard_port
from ..._store.raycluster import Record
from ..._store.records import read_record
from ..._store.workload import Workload
from ..._store.workload_record import list_workloads, read_workload
from ..raycluster.report import read_clusters
from .roster import Roster
from .status import ClusterView, service_status


def read_services(client: Client, name: str | None) -> list[Workload]:
    """With their status computed afresh."""
    found = list(filter(None, [read_workload(client, KIND, name)])) if name else list_workloads(client, KIND)
    observer = ServiceObserver(client)
    return [observer.with_status(workload, acted=False) for workload in found]


def own_clusters(client: Client, workload: Workload) -> dict[str, Record]:
    records = filter(None, (read_record(client, name) for name in Roster.of(workload).names))
    return {record.name: record for record in records if _is_owned(record, workload)}


def cluster_with_traffic(client: Client, workload: Workload) -> str:
    """By the serve Service itself: a run may have died between moving it and storing that."""
    for name in reversed(workload.state.get("services", ())):
        service = client.get(SERVICE, name)
        selector = service["spec"].get("selector", {}) if service and owner_uid(service) == workload.uid else {}
        if SERVE in selector:
            return str(selector.get(CLUSTER, ""))
    return ""


class ServiceObserver:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Kept, since each learns its head's token once.
        self._dashboards: dict[str, Dashboard] = {}
        self._pod_secrets: dict[str, PodSecrets] = {}

    def view(self, workload: Workload, name: str, *, strict: bool = False) -> ClusterView | None:
        """None if the cluster does not exist. `strict` raises where Serve will never answer."""
        snapshot = next(iter(read_clusters(self._client, name)), None) if name else None
        if not snapshot or not _is_owned(snapshot.record, workload):
            return None
        head = snapshot.pods.head
        live = self._client.get(POD, head.name) if head else None
        view = ClusterView(snapshot, head_serves=bool(live and live["metadata"]["labels"].get(SERVE) == "true"))
        if not head or not head.ready:
            return view._replace(silence="the head is not Ready")
        try:
            return view._replace(serve=read_serve(self.dashboard(view, head), self.hider(workload, view)))
        except RayOpsError as error:
            if strict and isinstance(error, ServeRefused):
                raise
            return view._replace(silence=str(error))

    def dashboard(self, view: ClusterView, head: Pod) -> Dashboard:
        port = dashboard_port(view.snapshot.record.spec())
        return self._dashboards.setdefault(head.uid, Dashboard(self._client, head, port))

    def hider(self, workload: Workload, view: ClusterView) -> Hide:
        """A replica's traceback may quote its config or its environment."""

        def hide(text: str) -> str:
            cluster = view.snapshot.record.uid
            if cluster not in self._pod_secrets:
                self._pod_secrets[cluster] = self._secrets_of(list(view.snapshot.pods))
            plain: str = Scrubber(secrets_in(with_readable_config(workload.document))).scrub(text)
            return self._pod_secrets[cluster].hide_in_text(plain)

        return hide

    def with_status(self, workload: Workload, *, acted: bool) -> Workload:
        roster = Roster.of(workload)
        views = {name: view for name in (roster.active, roster.pending) if (view := self.view(workload, name))}
        return dataclasses.replace(workload, status=service_status(workload, views, time.time(), acted=acted))

    def _secrets_of(self, pods: Sequence[Pod]) -> PodSecrets:
        one_a_group = {pod.group: pod.name for pod in pods}.values()
        return PodSecrets(self._client, [pod for name in one_a_group if (pod := self._client.get(POD, name))])


def _is_owned(cluster: Record, workload: Workload) -> bool:
    return bool(workload.uid) and owner_uid({"metadata": cluster.metadata}) == workload.uid
