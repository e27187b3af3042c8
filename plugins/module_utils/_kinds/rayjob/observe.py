"""Follows one attempt in Ray until it ends. Runs and the keeper both do; the record's version keeps them apart."""

from __future__ import annotations

import contextlib
import time

from ..._common.objects import Json
from ..._common.redact import Scrubber, secrets_in
from ..._diagnose.pod_secrets import PodSecrets
from ..._kube.client import Client
from ..._kube.resources import POD
from ..._ray.dashboard import Dashboard
from ..._ray.jobs import Jobs
from ..._ray.nodes import RayUnreachable
from ..._reconcile.workload import head_of
from ..._render.ports import dashboard_port
from ..._store.records import read_record
from ..._store.workload import Workload
from . import rules

#: Ray sends SIGTERM, and SIGKILL 3 s later.
_STOP_SECONDS = 30.0
_LOG_MISSING = "(Ray could not give the end of this log.)\n"


class ClusterGone(RayUnreachable):
    """The job's cluster no longer runs, and the job with it."""


class JobWatch:
    def __init__(self, client: Client, *, only_log_end: bool = False) -> None:
        #: The log as last read, with secrets hidden.
        self.log = ""
        self._client = client
        self._only_log_end = only_log_end
        self._cluster = ""
        self._jobs: Jobs | None = None
        self._secrets: PodSecrets | None = None
        self._raw_log = ""

    def jobs(self, job: Workload) -> Jobs:
        name = job.status["rayClusterName"]
        if self._jobs is None or name != self._cluster:
            cluster = read_record(self._client, name)
            if not cluster or cluster.deleting or cluster.spec().suspended:
                raise ClusterGone(f"RayCluster {name} was removed or suspended")
            pod, spec = head_of(self._client, cluster), cluster.spec()
            if not spec.fault_tolerant and not (pod and pod.ray_running) and rules.phase(job) == rules.RUNNING:
                raise ClusterGone(f"The head of RayCluster {name} went down")
            if not pod or not pod.ready:
                raise RayUnreachable(f"the head of RayCluster {name} is not Ready")
            dashboard = Dashboard(self._client, pod, dashboard_port(spec))
            head = self._client.get(POD, dashboard.head.name)
            self._cluster, self._jobs, self._secrets = (
                name,
                Jobs(dashboard),
                PodSecrets(self._client, [head] if head else []),
            )
            self.log = self._raw_log = ""
        return self._jobs

    def reconnect(self) -> None:
        """After a failure, as the head may be another Pod by now."""
        self._jobs = None

    def report(self, job: Workload) -> Json | None:
        """Ray's account of this very attempt, not of another job with the same id."""
        found = self.jobs(job).get(job.status["jobId"])
        return (
            found if found and (found.get("metadata") or {}).get(rules.ATTEMPT_KEY) == rules.attempt_mark(job) else None
        )

    def poll(self, job: Workload, *, with_log: bool, may_stop: bool = True) -> Workload:
        """The job as it is now. Ray is asked first: a job that has ended in time stays so, however late we look."""
        try:
            report = self.report(job)
        except ClusterGone as error:
            return rules.ended(job, time.time(), reason="AppFailed", message=f"{error} while the job ran")
        if not report:
            lost = "Ray no longer knows the job: the head was restarted, and the cluster has no GCS fault tolerance"
            return rules.ended(job, time.time(), reason="AppFailed", message=lost)
        job = rules.with_report(job, report)
        if report["status"] not in rules.ENDED:
            late = rules.passed_deadline(job, time.time())
            if late and may_stop:
                return rules.ended(self.stop(job), time.time(), reason=late[0], message=late[1])
            if with_log:
                self._read_log(job)
            return job
        end = min((report.get("end_time") or 0) / 1000 or time.time(), time.time())
        job = rules.with_log(job, self._read_log(job))
        if report["status"] != "FAILED":
            return rules.ended(job, end)
        # After an exit, the message goes on with the end of the log, which is stored anyway.
        message = self.hidden(job, report.get("message") or "Ray gives no reason").partition(", last available logs")[0]
        return rules.ended(job, end, reason="AppFailed", message=message[-2000:])

    def stop(self, job: Workload) -> Workload:
        """Stops the attempt if Ray runs it, and returns the job with Ray's last word and its log."""
        give_up, asked = time.monotonic() + _STOP_SECONDS, 0.0
        try:
            report = self.report(job)
            while report and report["status"] not in rules.ENDED:
                if time.monotonic() > give_up:
                    raise RayUnreachable(f"Ray has not stopped job {job.status['jobId']} after {_STOP_SECONDS:.0f} s")
                # A job that is still pending has nobody to take the request yet, so it is repeated.
                if time.monotonic() - asked > 4:
                    self.jobs(job).stop(job.status["jobId"])
                    asked = time.monotonic()
                time.sleep(0.3)
                report = self.report(job)
        except ClusterGone:
            return job
        return rules.with_log(rules.with_report(job, report), self._read_log(job)) if report else job

    def whole_log(self, job: Workload) -> str | None:
        """Of a finished job, if it can still be had."""
        if not job.state.get("log_offset"):
            return job.logs
        with contextlib.suppress(RayUnreachable):
            log = self._read_log(job) if self.report(job) else _LOG_MISSING
            return None if log.endswith(_LOG_MISSING) else log
        return None

    def hidden(self, job: Workload, text: str) -> str:
        known: str = Scrubber(secrets_in(job.document)).scrub(text)
        return self._secrets.hide_in_text(known) if self._secrets else known

    def _read_log(self, job: Workload) -> str:
        raw = self.jobs(job).logs(job.status["jobId"], only_end=self._only_log_end)
        if raw is None:
            return self.log + ("\n" if self.log.rpartition("\n")[2] else "") + _LOG_MISSING
        if raw != self._raw_log:
            # Only what is new is searched for secrets, from the start of its line.
            done = self._raw_log.rfind("\n") + 1 if raw.startswith(self._raw_log) else 0
            self.log = (self.log[: self.log.rfind("\n") + 1] if done else "") + self.hidden(job, raw[done:])
            self._raw_log = raw
        return self.log
