"""Reads clusters, and refreshes or waits for their status, without acting on them."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Collection

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._diagnose.diagnoser import Diagnoser, Stuck
from ...._diagnose.queue_reasons import QueueReasons
from ...._engine.context import Context, Wait, no_such
from ...._engine.objects.live import read_objects
from ...._kube.client import Client
from ...._kube.errors import Conflict
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD
from ...._ray.pod_cache import RAY_NODES
from ...._ray.pods import Pod, read_pod
from ...._ray.usage import read_usage
from ...._render.labels import CLUSTER
from ...._render.names import head_service_name
from ...._render.ports import dashboard_port
from ...._store.kuberay import KubeRayCluster, list_kuberay, read_cluster, read_kuberay
from ...._store.raycluster import ClusterRecord
from ...._store.records import list_records, write_status
from ..kuberay.takeover import as_taken
from ..observe.config import with_config
from ..observe.snapshot import Snapshot
from .compute import compute_status, holds
from .progress import progress_line


def read_clusters(client: Client, name: str | None, *, with_kuberay: bool = False) -> list[Snapshot]:
    records = list_records(client, ClusterRecord, name)
    if with_kuberay and not (name and records):
        ours = {record.name for record in records}
        theirs = filter(None, [read_kuberay(client, name)]) if name else list_kuberay(client)
        records = sorted([*records, *(one for one in theirs if one.name not in ours)], key=lambda one: one.name)
    if not records:
        return []
    selector = f"{CLUSTER}={name}" if name else CLUSTER
    pods = client.list_all(POD, read_pod, labelSelector=f"{selector},{RAY_NODES}")[0]
    return in_parallel(
        lambda record: _with_all_observed(client, record, [pod for pod in pods if pod.cluster == record.name]), records
    )


def describe_pod(pod: Pod) -> Json:
    return {
        "name": pod.name,
        "uid": pod.uid,
        "group": pod.group,
        "node_type": "head" if pod.is_head else "worker",
        "phase": pod.phase,
        "ready": pod.ready,
        "terminating": pod.terminating,
        "draining": bool(pod.drain),
        "drains_itself": pod.removal_grace is not None,
        "node": pod.node,
        "ip": pod.ip,
        "restarts": sum(container.restarts for container in pod.containers),
    }


def describe_usage(client: Client, snapshot: Snapshot) -> Json:
    record = snapshot.record
    return {
        "outdated_pods": record.status.get("outdatedPods"),
        "draining_pods": sum(bool(pod.drain) and not pod.terminating for pod in snapshot.pods),
        **read_usage(client, snapshot.pods.head, dashboard_port(record.spec)),
    }


class StatusRefresh:
    """Stores a cluster's status afresh, until the condition `wait_for` holds."""

    def __init__(self, context: Context, name: str, wait_for: str | None, timeout: float, *, check_mode: bool) -> None:
        self._context = context
        self._name = name
        self._wait_for = wait_for
        self._timeout = timeout
        self._check_mode = check_mode
        self._deadline = time.monotonic() + timeout
        self._diagnoser = Diagnoser(context.client, f"RayCluster {name}")

    def run_pass(self) -> Snapshot | Wait:
        client, wait_for = self._context.client, self._wait_for
        # The record is read first: its write fails if it changed after the Pods were seen.
        record = read_cluster(client, self._name)
        if not record:
            raise no_such(ClusterRecord.KIND, client, self._name)
        snapshot = _with_all_observed(client, record, self._context.pods(self._name).pods.values())
        status = snapshot.record.status
        is_kuberays = isinstance(record, KubeRayCluster)
        if is_kuberays and wait_for == "UpToDate":
            raise RayOpsError(f"KubeRay manages RayCluster {record.name}, so it has no condition UpToDate. Use Ready.")
        if not self._check_mode and not is_kuberays:
            # Whoever wrote meanwhile has stored a status as fresh as this one.
            with contextlib.suppress(Conflict):
                write_status(client, record, status, snapshot.record.state)
        if not wait_for or self._check_mode or holds(status, wait_for):
            return snapshot
        unready = [pod for pod in snapshot.pods if not pod.ready and not pod.terminating]
        if wait_for == "HeadPodReady":
            unready = [pod for pod in unready if pod.is_head]
        if wait_for in ("Ready", "HeadPodReady", "RayClusterProvisioned"):
            # A dead Pod is not hopeless here: a keeper or another run may replace it.
            self._diagnoser.fail_if_hopeless(snapshot.pods, [pod for pod in unready if not pod.dead])
        if time.monotonic() > self._deadline:
            outcome = f"does not have the condition {wait_for} after {self._timeout:.0f} s"
            raise self._diagnoser.explain(unready, outcome) if unready else _unmet(record, status, wait_for, outcome)
        return Wait(1.5, progress_line(record.spec, snapshot))


def _unmet(record: ClusterRecord, status: Json, condition: str, outcome: str) -> Stuck:
    said = next((item["message"] for item in status["conditions"] if item["type"] == condition), "")
    return Stuck(
        f"RayCluster {record.name} {outcome}{f': {said}' if said else ''}. This module only watches: "
        "run the deploy playbook to repair or finish the cluster."
    )


def _with_all_observed(client: Client, record: ClusterRecord, pods: Collection[Pod]) -> Snapshot:
    """Also the Secrets and ConfigMaps that its Pods read, of which KubeRay's Pods note nothing."""
    return with_fresh_status(
        client, record if isinstance(record, KubeRayCluster) else with_config(client, record), pods
    )


def with_fresh_status(client: Client, record: ClusterRecord, pods: Collection[Pod]) -> Snapshot:
    spec, is_kuberays = record.spec, isinstance(record, KubeRayCluster)
    service = read_objects(client, [Ref("v1", "Service", head_service_name(spec))])
    snapshot = Snapshot.of(record, as_taken(record, QueueReasons(client).added_to(pods)), service, client.now())
    status = compute_status(spec, snapshot, acted=False)
    if is_kuberays:
        # Its Pods do not say which spec they were made from.
        conditions = [item for item in status["conditions"] if item["type"] != "UpToDate"]
        status = {key: value for key, value in {**status, "conditions": conditions}.items() if key != "outdatedPods"}
    return dataclasses.replace(snapshot, record=dataclasses.replace(record, status=status))
