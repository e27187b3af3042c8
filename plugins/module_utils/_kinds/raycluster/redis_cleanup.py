"""Removes a cluster's keys from Redis at teardown. It is bounded, and a failure only warns."""

from __future__ import annotations

import contextlib
import time

from ..._common.errors import RayOpsError
from ..._common.objects import Json, owner_uid
from ..._diagnose.diagnoser import Diagnoser
from ..._kube.client import Client
from ..._kube.errors import Conflict
from ..._kube.resources import JOB, POD
from ..._ray.pods import Pod, PodIndex, read_pod
from ..._reconcile.cursor import Cursor, Progress
from ..._store.raycluster import Record
from .apply import owned
from .status import holds

_TIMEOUT = "ray.io/gcs-ft-deletion-timeout"
_DEFAULT_SECONDS = 300


def clean_redis(client: Client, record: Record, job: Json, cursor: Cursor, progress: Progress) -> bool:
    """False if the slice ends first."""
    name, written = job["metadata"]["name"], record.spec().annotations.get(_TIMEOUT, "")
    seconds = int(written) if written.isdecimal() and int(written) else _DEFAULT_SECONDS
    deadline = cursor.extra.setdefault(
        "redis_deadline", min(time.time() + seconds, max(cursor.deadline, time.time() + 30))
    )
    diagnoser = Diagnoser(client, f"Job {name}", cursor.troubles_since, role="Pod")
    live: Json | None = None
    try:
        with contextlib.suppress(Conflict):
            client.create(JOB, owned(job, record))
        while True:
            live = client.get(JOB, name)
            if not live or owner_uid(live) != record.uid:
                live = None
                raise RayOpsError(f"Job {name} is gone, or belongs to something else.")
            if holds(live.get("status", {}), "Complete"):
                break
            pods = _pods_of(client, live)
            diagnoser.fail_if_hopeless(PodIndex({}), [pod for pod in pods if not pod.finished and not pod.dead])
            if holds(live.get("status", {}), "Failed") or time.time() > deadline:
                raise (
                    diagnoser.explain(pods, "did not succeed")
                    if pods
                    else RayOpsError(f"Job {name} started no Pod in time.")
                )
            progress.note(f"{record.name}: removing its keys from Redis")
            if progress.slice_is_over():
                return False
            time.sleep(1)
    except RayOpsError as error:
        cursor.warnings.append(
            f"The keys of RayCluster {record.name} may still be in Redis; remove those with its storage namespace "
            f"({_storage_namespace(job)}) by hand. {error}"
        )
    if live:
        pods = _pods_of(client, live)
        client.delete(JOB, name, live["metadata"]["uid"])
        for pod in pods:
            client.delete(POD, pod.name, pod.uid)
    return True


def _pods_of(client: Client, job: Json) -> list[Pod]:
    selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
    return client.list_all(POD, read_pod, labelSelector=selector)[0]


def _storage_namespace(job: Json) -> str:
    variables = job["spec"]["template"]["spec"]["containers"][0].get("env", ())
    return next((v.get("value", "") for v in variables if v["name"] == "RAY_external_storage_namespace"), "")
