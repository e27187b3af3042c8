"""Reads clusters, and refreshes or waits for their status, without acting on them."""

from __future__ import annotations

import contextlib
import dataclasses
import time

from ..._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ..._diagnose.diagnoser import Diagnoser, Stuck
from ..._kube.client import Client
from ..._kube.errors import Conflict
from ..._kube.parallel import in_parallel
from ..._kube.resources import POD
from ..._ray.pods import Pod, read_pod
from ..._reconcile.cursor import Cursor, Progress
from ..._render.labels import CLUSTER
from ..._render.names import head_service_name
from ..._store.raycluster import Record
from ..._store.records import list_records, read_record, write_status
from .describe import progress_line
from .observe import RAY_NODES, PodCache, no_such_cluster, read_objects, snapshot_of
from .snapshot import Snapshot
from .status import compute_status, holds


def read_clusters(client: Client, name: str | None) -> list[Snapshot]:
    records = list(filter(None, [read_record(client, name)])) if name else list_records(client)
    if not records:
        return []
    selector = f"{CLUSTER}={name}" if name else f"{MANAGED_BY}={MANAGER}"
    pods = client.list_all(POD, read_pod, labelSelector=f"{selector},{RAY_NODES}")[0]
    return in_parallel(
        lambda record: _with_status(client, record, [p for p in pods if p.cluster == record.name]), records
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
        "node": pod.node,
        "ip": pod.ip,
        "restarts": sum(container.restarts for container in pod.containers),
    }


def refresh_status(
    client: Client, cursor: Cursor, progress: Progress, *, wait_for: str | None, wait_timeout: float, check_mode: bool
) -> Snapshot | None:
    """None if the slice ends before the condition holds."""
    cursor.deadline = cursor.deadline or time.time() + wait_timeout
    cache, diagnoser = (
        PodCache(client, cursor.name),
        Diagnoser(client, f"RayCluster {cursor.name}", cursor.troubles_since),
    )
    with contextlib.closing(cache):
        # The record is read first: its write fails if it changed after the Pods were seen.
        record = read_record(client, cursor.name)
        cache.refresh()
        while record:
            snapshot = _with_status(client, record, list(cache.pods.values()))
            status = snapshot.record.status
            if not check_mode:
                # Whoever wrote meanwhile has stored a status as fresh as this one.
                with contextlib.suppress(Conflict):
                    write_status(client, record, status, record.state)
            if not wait_for or check_mode or holds(status, wait_for):
                return snapshot
            progress.note(progress_line(record.spec(), snapshot))
            unready = [pod for pod in snapshot.pods if not pod.ready and not pod.terminating]
            if wait_for == "HeadPodReady":
                unready = [pod for pod in unready if pod.is_head]
            if wait_for in ("Ready", "HeadPodReady", "RayClusterProvisioned"):
                # A dead Pod is not hopeless here: a keeper or another run may replace it.
                diagnoser.fail_if_hopeless(snapshot.pods, [pod for pod in unready if not pod.dead])
            if time.time() > cursor.deadline:
                outcome = f"does not have the condition {wait_for} after {wait_timeout:.0f} s"
                raise diagnoser.explain(unready, outcome) if unready else _unmet(record, status, wait_for, outcome)
            if progress.slice_is_over():
                return None
            cache.wait(1.5)
            record = read_record(client, cursor.name)
    raise no_such_cluster(client, cursor.name)


def _unmet(record: Record, status: Json, condition: str, outcome: str) -> Stuck:
    said = next((item["message"] for item in status["conditions"] if item["type"] == condition), "")
    return Stuck(
        f"RayCluster {record.name} {outcome}{f': {said}' if said else ''}. This module only watches: "
        "run the deploy playbook to repair or finish the cluster."
    )


def _with_status(client: Client, record: Record, pods: list[Pod]) -> Snapshot:
    spec = record.spec()
    snapshot = snapshot_of(record, pods, read_objects(client, [Ref("v1", "Service", head_service_name(spec))]))
    status = compute_status(spec, snapshot, acted=False)
    return dataclasses.replace(snapshot, record=dataclasses.replace(record, status=status))
