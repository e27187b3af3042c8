"""Between runs, the keeper sees a job on its own cluster to its end: deadlines, the log, and cleanup."""

from __future__ import annotations

import contextlib
import time

from .._common.clock import parse_time
from .._common.objects import owner_uid
from .._kinds.raycluster import model
from .._kinds.rayjob import rules
from .._kinds.rayjob.cleanup import keeper_can_remove, suspend_workers
from .._kinds.rayjob.observe import JobWatch
from .._kube.client import Client
from .._ray.nodes import RayUnreachable
from .._reconcile.actions import ActionLog
from .._store.raycluster import Record
from .._store.records import delete_record
from .._store.workload import Workload
from .._store.workload_record import delete_workload, read_workload, write_workload

#: A run that is waiting for the job gets this long to report it and clean up by itself.
_RUNS_TURN = 10.0


def tend_job(client: Client, cluster: Record, name: str, watch: JobWatch, log: ActionLog) -> bool:
    """Returns whether there is more to wait for. Raises RayUnreachable."""
    job = read_workload(client, "RayJob", name)
    if not job or job.uid != owner_uid({"metadata": cluster.metadata}) or job.status["rayClusterName"] != cluster.name:
        return False
    seen = _seen(job, watch)
    job = write_workload(client, seen) if seen != job else job
    policy = rules.due_cleanup(job, time.time() - _RUNS_TURN)
    if rules.phase(job) == rules.RETRYING and parse_time(job.status["endTime"]) < time.time() - _RUNS_TURN:
        # Only a run can make the next attempt, and it makes a new cluster for it.
        policy = "DeleteCluster"
    if policy == "DeleteWorkers":
        suspend_workers(client, cluster)
        job = write_workload(client, job.with_state(cleaned=policy))
    elif policy and keeper_can_remove(cluster):
        # The last write it can make: its rights, and perhaps it too, go with the cluster.
        if policy == "DeleteSelf":
            delete_workload(client, job)
        else:
            delete_record(client, cluster)
        log.add("delete", "RayCluster", model.TEARDOWN, cluster.name)
    return not rules.is_finished(job) or bool(rules.pending_cleanups(job))


def _seen(job: Workload, watch: JobWatch) -> Workload:
    if rules.phase(job) == rules.RUNNING:
        polled = watch.poll(job, with_log=False)
        # A run that suspends the job stops it first, and that is not its end.
        being_suspended = job.spec.get("suspend") and polled.status.get("jobStatus") == "STOPPED"
        return job if being_suspended and "reason" not in polled.status else polled
    if rules.phase(job) != rules.INITIALIZING:
        return job
    # The run may have died, before or after it submitted the job.
    report = None
    with contextlib.suppress(RayUnreachable):
        report = watch.report(job)
    if report:
        return rules.with_report(job, report)
    watch.reconnect()
    late = rules.passed_deadline(job, time.time() - _RUNS_TURN)
    return rules.ended(job, time.time(), reason=late[0], message=late[1]) if late else job
