"""One row for each cluster, job, service and cron job of a namespace, from a few lists however many there are."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..._common.clock import parse_time, timestamp
from ..._common.objects import Json
from ..._engine.context import Context
from ..._kube.parallel import in_parallel
from ..._ray.pod_cache import pods_by_cluster
from ..._ray.pods import Pod
from ..._store.raycluster import ClusterRecord
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import JobRecord
from ..._store.rayservice import ServiceRecord
from ..._store.record import Record
from ..._store.records import list_records
from ..owner.family import Family, families
from ..raycluster.observe.snapshot import Snapshot
from ..raycluster.status.compute import compute_status, holds
from ..raycronjob.plan import next_ticks
from ..rayjob import rules
from ..rayjob.observe import JobObserver
from ..rayjob.status import as_ray_has_it
from .past import last_result, past_of

PodsByCluster = Mapping[str, Sequence[Pod]]


def read_overview(context: Context, name: str | None, is_kept: Callable[[Record], bool]) -> list[Json]:
    """`is_kept` says whether a keeper keeps a record's status current."""
    client = context.client
    kinds: Sequence[type[Record]] = (ClusterRecord, ServiceRecord, JobRecord, CronRecord)
    records = [record for of_kind in in_parallel(partial(list_records, client), kinds) for record in of_kind]
    pods, now = pods_by_cluster(client) if records else {}, client.now()
    shown = [found for family in families(records) for found in (family.named(name) if name else [family])]
    fresh = [_FRESH.get(family.record.KIND, _as_stored)(family, pods, now) for family in shown]
    stale = [one for one in fresh if not is_kept(one) and isinstance(one, JobRecord) and rules.may_have_started(one)]
    asked = {job.uid: job for job in in_parallel(partial(_as_ray_has_it, context), stale)}
    return [_row(family._replace(record=asked.get(one.uid, one)), pods, now) for family, one in zip(shown, fresh)]


def _as_ray_has_it(context: Context, job: JobRecord) -> JobRecord:
    return as_ray_has_it(job, JobObserver(context).view(job), context.client.now())


def _as_stored(family: Family, _pods: PodsByCluster, _now: float) -> Record:
    return family.record


def _fresh_cluster(family: Any, pods: PodsByCluster, now: float) -> Record:
    cluster: ClusterRecord = family.record
    snapshot = Snapshot.of(cluster, pods.get(cluster.name, ()), {}, now)
    return dataclasses.replace(cluster, status=compute_status(cluster.spec, snapshot, acted=False))


def _fresh_service(family: Any, pods: PodsByCluster, _now: float) -> Record:
    """Serve is not asked, but its last word does not outlast the head that gave it."""
    service: ServiceRecord = family.record
    if not holds(service.status, "Ready") or any(
        pod.is_head and pod.ray_ready for pod in pods.get(service.state.active, ())
    ):
        return service
    return service.with_status(conditions=[{"type": "Ready", "status": "False", "message": "The head is not Ready"}])


def _row(family: Family, pods: PodsByCluster, now: float) -> Json:
    record, past, held = family.record, past_of(family), family.held(pods, now)
    last, created = last_result(past), record.metadata["creationTimestamp"]
    unready = (one for one in record.status.get("conditions", ()) if one["type"] == "Ready" and one["status"] != "True")
    ticks = next_ticks(record, now, 1) if isinstance(record, CronRecord) else []
    return {
        "kind": record.KIND,
        "namespace": record.metadata["namespace"],
        "name": record.name,
        "state": record.standing,
        "message": next((one["message"] for one in unready), ""),
        "created": created,
        "age_seconds": max(int(now - parse_time(created)), 0),
        "last_result": last._asdict() if last else None,
        "next_run": timestamp(ticks[0]) if ticks else None,
        "cpu_hours": round(held.cpu, 4),
        "gpu_hours": round(held.gpu, 4),
        "incidents": [{**incident, "log": ""} for incident in family.incidents()],
        "history": [result._asdict() for result in past],
    }


_FRESH: dict[str, Callable[[Family, PodsByCluster, float], Record]] = {
    "RayCluster": _fresh_cluster,
    "RayService": _fresh_service,
}
