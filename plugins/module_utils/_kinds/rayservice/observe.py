"""Reads a RayService's clusters, and what Serve says on each."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.redact import Scrubber
from ..._diagnose.pod_secrets import PodSecrets
from ..._engine.context import Context
from ..._kube.client import Client
from ..._kube.resources import SERVICE
from ..._manifest.rayservice.serve_config import serve_config
from ..._ray.dashboard import Dashboard
from ..._ray.jobs import LocalCode
from ..._ray.pods import Pod
from ..._ray.serve import Hide, ServeRefused, read_serve
from ..._render.labels import SERVE
from ..._render.ports import dashboard_port
from ..._store.placeholders import credentials_in
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..._store.service_code import CodeMissing, packages_in, read_package
from ..raycluster.status.read import with_fresh_status
from .status import ClusterView, service_status


class Observed(NamedTuple):
    #: Those that the service names and owns.
    clusters: Mapping[str, ClusterRecord]
    views: Mapping[str, ClusterView]
    serve_service: Json | None


def own_clusters(context: Context, service: ServiceRecord) -> dict[str, ClusterRecord]:
    records = filter(None, (context.records.get(ClusterRecord, name) for name in service.state.names))
    return {record.name: record for record in records if service.owns(record.metadata)}


def read_serve_service(client: Client, service: ServiceRecord) -> Json | None:
    for name in reversed(service.state.services):
        live = client.get(SERVICE, name)
        if live and service.owns(live["metadata"]) and SERVE in live["spec"].get("selector", {}):
            return live
    return None


class ServiceObserver:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._client = context.client
        # Kept, since each learns its head's token once.
        self._dashboards: dict[str, Dashboard] = {}
        self._pod_secrets: dict[str, PodSecrets] = {}
        self._code_secrets: dict[str, set[str]] = {}

    def observe(self, service: ServiceRecord) -> Observed:
        clusters = own_clusters(self._context, service)
        # With one cluster, the traffic has nowhere else to be.
        has_a_choice = set(clusters) - {service.state.active}
        serve_service = read_serve_service(self._client, service) if has_a_choice else None
        return Observed(clusters, self.views(service, clusters), serve_service)

    def views(self, service: ServiceRecord, clusters: Mapping[str, ClusterRecord]) -> dict[str, ClusterView]:
        """Of the active and the pending cluster, and of one that is being withdrawn, where they exist."""
        state = service.state
        names = clusters.keys() & {state.active, state.pending, state.trial.get("cluster")}
        return {name: self._view(service, clusters[name]) for name in sorted(names)}

    def with_status(self, service: ServiceRecord, *, acted: bool) -> ServiceRecord:
        views = self.views(service, own_clusters(self._context, service))
        return dataclasses.replace(service, status=service_status(service, views, self._client.now(), acted=acted))

    def _view(self, service: ServiceRecord, cluster: ClusterRecord) -> ClusterView:
        view = ClusterView(with_fresh_status(self._client, cluster, self._context.pods(cluster.name).pods.values()))
        head = view.snapshot.pods.head
        if not head or not head.ray_ready:
            return view._replace(silence="the head is not Ready")
        try:
            return view._replace(serve=read_serve(self.dashboard(view, head), self.hider(service, view)))
        except RayOpsError as error:
            return view._replace(silence=str(error), is_refused=isinstance(error, ServeRefused))

    def dashboard(self, view: ClusterView, head: Pod) -> Dashboard:
        port = dashboard_port(view.snapshot.record.spec)
        return self._dashboards.setdefault(head.uid, Dashboard(self._client, head, port))

    def hider(self, service: ServiceRecord, view: ClusterView) -> Hide:
        """A replica's traceback may quote its config or its environment."""

        def hide(text: str) -> str:
            cluster = view.snapshot.record.uid
            if cluster not in self._pod_secrets:
                self._pod_secrets[cluster] = PodSecrets.of_cluster(
                    self._client, view.snapshot.record.spec, view.snapshot.pods
                )
            plain: str = Scrubber([*credentials_in(service), *self._credentials_in_code(service)]).scrub(text)
            return self._pod_secrets[cluster].hide_in_text(plain)

        return hide

    def _credentials_in_code(self, service: ServiceRecord) -> set[str]:
        names = packages_in(serve_config(service.document), service.state.active_config, service.state.trial_config)
        for name in (name for name in names if name not in self._code_secrets):
            with contextlib.suppress(CodeMissing):
                code = LocalCode("", {"working_dir": name}, {name: read_package(self._client, service, name)})
                self._code_secrets[name] = code.credentials()
        return {found for name in names for found in self._code_secrets.get(name, ())}
