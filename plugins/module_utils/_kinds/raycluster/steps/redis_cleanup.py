"""Removes a cluster's keys from Redis once it no longer uses them. It is bounded, and a failure only warns."""

from __future__ import annotations

import contextlib
import math
import time

from ...._common.errors import RayOpsError
from ...._common.objects import Json, owner_uid
from ...._diagnose.diagnoser import Diagnoser
from ...._engine.context import Context, Wait
from ...._kube.client import Client
from ...._kube.errors import Conflict
from ...._kube.resources import JOB, POD
from ...._ray.pods import Pod, PodIndex, read_pod
from ...._render.objects.redis_cleanup import render_redis_cleanup
from ...._store.raycluster import ClusterRecord
from ..status.compute import holds
from .apply import owned

_TIMEOUT = "ray.io/gcs-ft-deletion-timeout"
_DEFAULT_SECONDS = 300


def cleanup_after_edit(context: Context, live: ClusterRecord | None, target: ClusterRecord) -> RedisCleanup | None:
    """For an edit that turns fault tolerance off. A head would read the old keys if it were turned on again."""
    job = render_redis_cleanup(live.spec) if live and not target.spec.fault_tolerant else None
    return RedisCleanup(context, live, job, math.inf) if live and job and target.spec.settings.redis_cleanup else None


class RedisCleanup:
    def __init__(self, context: Context, record: ClusterRecord, job: Json, deadline: float) -> None:
        self._context = context
        self._client = context.client
        self._record = record
        self._job = job
        self._name = job["metadata"]["name"]
        self._diagnoser = Diagnoser(context.client, f"Job {self._name}", role="Pod")
        self._deadline = deadline
        self._has_begun = False
        self._live: Json | None = None

    def run_pass(self) -> Wait | None:
        client, record = self._client, self._record
        try:
            if not self._is_complete():
                return Wait(1.0, f"{record.name}: removing its keys from Redis")
        except RayOpsError as error:
            self._context.warnings.append(
                f"The keys of RayCluster {record.name} may still be in Redis; remove those with its storage namespace "
                f"({_storage_namespace(self._job)}) by hand. {error}"
            )
        if self._live:
            pods = _pods_of(client, self._live)
            client.delete(JOB, self._name, self._live["metadata"]["uid"])
            for pod in pods:
                client.delete(POD, pod.name, pod.uid)
        return None

    def _begin(self) -> None:
        written, now = self._record.spec.annotations.get(_TIMEOUT, ""), time.monotonic()
        seconds = int(written) if written.isdecimal() and int(written) else _DEFAULT_SECONDS
        self._deadline, self._has_begun = min(now + seconds, max(self._deadline, now + 30)), True
        with contextlib.suppress(Conflict):
            self._client.create(JOB, owned(self._job, self._record))

    def _is_complete(self) -> bool:
        if not self._has_begun:
            self._begin()
        found = self._client.get(JOB, self._name)
        live = self._live = found if found and owner_uid(found) == self._record.uid else None
        if not live:
            raise RayOpsError(f"Job {self._name} is gone, or belongs to something else.")
        if holds(live.get("status", {}), "Complete"):
            return True
        pods = _pods_of(self._client, live)
        self._diagnoser.fail_if_hopeless(PodIndex({}), [pod for pod in pods if not pod.finished and not pod.dead])
        if holds(live.get("status", {}), "Failed") or time.monotonic() > self._deadline:
            if pods:
                raise self._diagnoser.explain(pods, "did not succeed")
            raise RayOpsError(f"Job {self._name} started no Pod in time.")
        return False


def _pods_of(client: Client, job: Json) -> list[Pod]:
    selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
    return client.list_all(POD, read_pod, labelSelector=selector)[0]


def _storage_namespace(job: Json) -> str:
    variables = job["spec"]["template"]["spec"]["containers"][0].get("env", ())
    return next((v.get("value", "") for v in variables if v["name"] == "RAY_external_storage_namespace"), "")
