"""The keeper: watches one namespace, and queues passes over the records that opted in."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, owner_in, owner_uid
from .._kube.client import Client
from .._kube.connection import SERVICE_ACCOUNT, in_cluster
from .._kube.resources import CONFIG_MAP, EVENT, POD, RAY_CLUSTER, Resource
from .._kube.transport import USER_AGENT, Transport
from .._ray.dashboard import use_pod_network
from .._ray.pod_cache import RAY_NODES
from .._ray.pods import read_pod
from .._render.autoscaler_link import KEEPER_API_PORT
from .._store import config_map, custom_resource
from .._store.assignment import ASSIGNMENT_LABEL, Assignment, decode_assignment
from .._store.encoding import RECORD_LABEL
from .._store.raycluster import ClusterRecord
from .._store.raycronjob import CronRecord
from .._store.rayjob import JobRecord
from .._store.rayservice import ServiceRecord
from .._store.record import Record
from .._store.records import RECORDS_IN_A_PAGE
from .autoscaler_api import AutoscalerApi, serve_api
from .cache import RayPods
from .clusters import ClusterUpkeep
from .deployment import PORT, TLS_FOLDER
from .informer import Informer
from .metrics import Gauge, Metrics, serve
from .nodes import ClosedNodes
from .owners import OwnerUpkeep
from .queue import WorkQueue
from .record_metrics import record_gauges
from .records import RecordCache

#: A page of raw Pods is the most that is ever in memory.
_PAGE_SIZE = 100
#: The CRD, and the right to its objects, may come at any time.
_RAYCLUSTER_RETRY_SECONDS = 4.0
_PODS = f"{MANAGED_BY}={MANAGER},{RAY_NODES}"
_KINDS = {kind.KIND.lower(): kind for kind in (ClusterRecord, JobRecord, ServiceRecord, CronRecord)}
_UNHEALTHY = "reason=Unhealthy,involvedObject.kind=Pod"
_log = logging.getLogger("keeper")


class Keeper:
    def __init__(self, client: Client) -> None:
        client.page_size, client.is_keeper = _PAGE_SIZE, True
        self._client = client
        self._pods = RayPods()
        self._records = RecordCache()
        self._metrics = Metrics()
        #: By the UID of the cluster's record, which is also its Pods' owner.
        self._clusters: dict[str, ClusterUpkeep] = {}
        #: By the UID of the record that has the assignment.
        self._owners: dict[str, OwnerUpkeep] = {}
        self._queue = WorkQueue(use_pod_network(client, self._pods.get).stalled)
        self._lock = threading.Lock()
        self._nodes = ClosedNodes(client, self._wake_clusters)
        self._informers = [
            Informer(client, POD, self._list_pods, self._on_pod, labelSelector=_PODS),
            self._record_informer(CONFIG_MAP, _decode_config_map),
            self._record_informer(RAY_CLUSTER, custom_resource.decode),
            Informer(client, CONFIG_MAP, self._list_assignments, self._on_assignment, labelSelector=ASSIGNMENT_LABEL),
            Informer(client, EVENT, self._events_from_now, self._on_unhealthy, fieldSelector=_UNHEALTHY),
            self._nodes.informer,
        ]

    def start(self) -> None:
        pods, *others = self._informers
        pods.thread.start()
        # Until the Pods are known, every cluster would look empty. The readiness probe shows a long wait.
        pods.synced.wait()
        for thread in (*self._queue.workers, *(informer.thread for informer in others)):
            thread.start()
        _log.info("Watching namespace %s", self._client.namespace)

    def cluster(self, name: str) -> ClusterRecord | None:
        record = self._records.get(ClusterRecord, name)
        return record if record and record.uid in self._clusters else None

    def pages(self) -> dict[str, Callable[[], str | None]]:
        threads = [*self._queue.workers, *(informer.thread for informer in self._informers)]
        return {
            "/healthz": lambda: "ok" if all(thread.is_alive() or not thread.ident for thread in threads) else None,
            "/readyz": lambda: "ok" if all(informer.synced.is_set() for informer in self._informers) else None,
            "/metrics": self._metrics_page,
        }

    def _metrics_page(self) -> str:
        sizes = [Gauge("cached_pods", len(self._pods)), Gauge("clusters", len(self._clusters))]
        return self._metrics.text([*sizes, *record_gauges(self._records.all())])

    def _list_pods(self) -> str:
        pods, version = self._client.list_all(POD, read_pod, labelSelector=_PODS)
        self._pods.replace(pods)
        self._metrics.count("lists_total", resource=POD.plural)
        self._wake_clusters()
        return version

    def _wake_clusters(self) -> None:
        for uid in list(self._clusters):
            self._wake(uid)

    def _on_pod(self, kind: str, raw: Json) -> None:
        pod = read_pod(raw)
        self._pods.update(pod, deleted=kind == "DELETED")
        self._wake(pod.owner_uid)

    def _wake(self, uid: str) -> None:
        """The record, and those that own it."""
        record = self._records.by_uid(uid)
        self._queue.wake(uid)
        if record and owner_in(record.metadata):
            self._wake(owner_in(record.metadata))

    def _events_from_now(self) -> str:
        """Past events are of no use: the Pods' readiness tells the same."""
        query = {"limit": "1"}
        page = self._client.request("GET", EVENT.path(self._client.namespace), EVENT.plural, query=query)
        return str(page["metadata"]["resourceVersion"])

    def _on_unhealthy(self, kind: str, event: Json) -> None:
        pod = self._pods.get(event["involvedObject"].get("uid", ""))
        cluster = self._clusters.get(pod.owner_uid) if pod and kind != "DELETED" else None
        self._metrics.count("unhealthy_events_total", outcome="checked" if cluster else "dropped")
        # A Pod that is unready is checked anyway.
        if pod and cluster and pod.ready and not pod.is_head:
            cluster.keep.suspect(pod.uid)
            self._queue.wake(pod.owner_uid)

    def _record_informer(self, resource: Resource, decode: Callable[[Json], Record]) -> Informer:
        def on_record(kind: str, raw: Json) -> str:
            record, uid = None, str(raw["metadata"]["uid"])
            try:
                record = decode(raw) if kind != "DELETED" else None
            except (RayOpsError, KeyError) as error:
                _log.warning("%s: %s", raw["metadata"]["name"], error)
            self._set(uid, record)
            return uid

        def relist() -> str:
            client = self._client.with_page_size(RECORDS_IN_A_PAGE)
            listed, version = client.list_all(resource, partial(on_record, "MODIFIED"), labelSelector=RECORD_LABEL)
            for uid in {record.uid for record in self._records.all() if record.holder == resource.kind} - set(listed):
                self._set(uid, None)
            return version

        retry = _RAYCLUSTER_RETRY_SECONDS if resource == RAY_CLUSTER else 0.0
        return Informer(self._client, resource, relist, on_record, retry_seconds=retry, labelSelector=RECORD_LABEL)

    def _set(self, uid: str, record: Record | None) -> None:
        with self._lock:
            before = self._records.by_uid(uid)
            self._records.set(uid, record)
            kept = record if isinstance(record, ClusterRecord) and _is_kept(record) else None
            if kept and uid not in self._clusters:
                self._clusters[uid] = ClusterUpkeep(
                    self._client, self._pods, self._records, self._metrics, self._nodes, kept
                )
                self._queue.add(uid, self._clusters[uid])
            elif not kept and uid in self._clusters:
                del self._clusters[uid]
                self._queue.remove(uid)
            self._wake(uid if record or not before else owner_in(before.metadata))

    def _list_assignments(self) -> str:
        found: list[Json]
        found, version = self._client.list_all(CONFIG_MAP, lambda raw: raw, labelSelector=ASSIGNMENT_LABEL)
        for uid in self._owners.copy().keys() - set(map(owner_uid, found)):
            self._assign(uid, None)
        for raw in found:
            self._on_assignment("MODIFIED", raw)
        return version

    def _on_assignment(self, kind: str, raw: Json) -> None:
        self._assign(owner_uid(raw), decode_assignment(raw) if kind != "DELETED" else None)

    def _assign(self, uid: str, assignment: Assignment | None) -> None:
        with self._lock:
            if assignment and uid in self._owners:
                self._owners[uid].assignment = assignment
                self._queue.wake(uid)
            elif assignment:
                self._owners[uid] = OwnerUpkeep(self._client, self._pods, self._records, self._metrics, assignment)
                self._queue.add(uid, self._owners[uid])
            elif self._owners.pop(uid, None):
                self._queue.remove(uid)


def _decode_config_map(raw: Json) -> Record:
    return config_map.decode(_KINDS[raw["metadata"]["labels"][RECORD_LABEL]], raw)


def _is_kept(cluster: ClusterRecord) -> bool:
    """An owner's teardown of its cluster is driven with the owner."""
    is_going = "deletionTimestamp" in cluster.metadata or (cluster.deleting and owner_in(cluster.metadata))
    return cluster.has_keeper and not is_going


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--credentials", type=Path, default=SERVICE_ACCOUNT, help="folder of token, ca.crt and namespace"
    )
    parser.add_argument("--listen", default=f":{PORT}", help="HOST:PORT of the health and metrics endpoints")
    parser.add_argument("--tls", type=Path, default=TLS_FOLDER, help="folder of tls.crt and tls.key")
    parser.add_argument("--api-port", type=int, default=KEEPER_API_PORT, help="port for autoscalers, on that host")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    connection = in_cluster(options.credentials)
    if not connection or not connection.namespace:
        sys.exit("The keeper needs its ServiceAccount's token. Turn automountServiceAccountToken on.")
    # Before any thread starts. With a handler, a thread that takes the signal would leave the main one asleep.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    client = Client(Transport(connection, f"{USER_AGENT}-keeper"), connection.namespace)
    keeper = Keeper(client)
    host, _, port = options.listen.rpartition(":")
    serve((host, int(port)), keeper.pages())
    if options.tls.is_dir():
        serve_api((host, options.api_port), options.tls, AutoscalerApi(client, keeper.cluster))
    threading.Thread(target=keeper.start, daemon=True).start()
    # A Lease that it holds simply expires.
    signal.sigwait({signal.SIGTERM})
