"""Reads what Ray says of one attempt, with the secrets in its words hidden."""

from __future__ import annotations

import contextlib
import json
from typing import NamedTuple

from ..._common.objects import Json
from ..._common.redact import Scrubber, secrets_in
from ..._diagnose.pod_secrets import PodSecrets
from ..._kube.client import Client
from ..._ray.artifacts import Driver
from ..._ray.dashboard import Dashboard
from ..._ray.jobs import ENDED, Jobs
from ..._ray.nodes import RayUnreachable
from ..._ray.pods import Pod
from ..._ray.state import ask_ray
from ..._reconcile.contract import Context
from ..._render.ports import dashboard_port
from ..._store.kuberay import read_cluster
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..raycluster.head import with_lost_head
from ..raycluster.snapshot import Snapshot
from . import rules

_LOG_WITHHELD = "(The keeper stored no log, since it may not read a Secret that the log could show.)\n"
_LOG_MISSING = "(Ray could not give the end of this log.)\n"


class JobView(NamedTuple):
    #: The attempt's cluster, its own or a selected one.
    cluster: ClusterRecord | None = None
    #: Ray's account of this very attempt, not of another job with the same id.
    report: Json | None = None
    log: str = ""
    #: Why Ray could not be asked.
    silence: str = ""
    #: Whether that is because the cluster no longer runs, and the job with it.
    is_gone: bool = False

    @property
    def runs(self) -> bool:
        return bool(self.report and self.report["status"] not in ENDED)

    def may_run(self, job: JobRecord) -> bool:
        """It ran when Ray last answered, and Ray is silent now."""
        return rules.phase(job) == rules.RUNNING and bool(self.silence) and not self.is_gone


def read_job_cluster(client: Client, job: JobRecord) -> ClusterRecord | None:
    """A selected cluster may be KubeRay's."""
    name = job.status["rayClusterName"]
    return read_record(client, ClusterRecord, name) if rules.has_own_cluster(job) else read_cluster(client, name)


class JobObserver:
    def __init__(self, context: Context, *, only_log_end: bool = False) -> None:
        #: The log as last read.
        self.log = ""
        self._context = context
        self._client = context.client
        self._only_log_end = only_log_end
        self._head = ""
        self._attempt = ""
        self._jobs: Jobs | None = None
        self._secrets: PodSecrets | None = None
        self._raw_log = ""

    def view(self, job: JobRecord, *, with_log: bool = False) -> JobView:
        """The log is also read, whatever `with_log` says, once the job has ended."""
        name = job.status["rayClusterName"]
        cluster = read_job_cluster(self._client, job)
        if rules.phase(job) not in (rules.INITIALIZING, rules.RUNNING):
            return JobView(cluster)
        if not cluster or cluster.deleting or cluster.spec.suspended:
            return JobView(cluster, silence=f"RayCluster {name} was removed or suspended", is_gone=True)
        if rules.phase(job) == rules.RUNNING and self._has_lost_its_head(cluster):
            return JobView(cluster, silence=f"The head of RayCluster {name} went down", is_gone=True)
        try:
            report = self.report(job, cluster)
            if report and report["status"] == "FAILED":
                report = {**report, "message": self.hidden(job, report.get("message") or "Ray gives no reason")}
            reads_log = report and (with_log or report["status"] in ENDED)
            return JobView(cluster, report, self._read_log(job, cluster) if reads_log else "")
        except RayUnreachable as error:
            return JobView(cluster, silence=str(error))

    def jobs(self, cluster: ClusterRecord) -> Jobs:
        head = self._head_of(cluster)
        if not head or not head.ready:
            raise RayUnreachable(f"the head of RayCluster {cluster.name} is not Ready")
        if not self._jobs or head.uid != self._head:
            self._head, self._jobs = head.uid, Jobs(Dashboard(self._client, head, dashboard_port(cluster.spec)))
            pods = self._context.pods(cluster.name).pods.values()
            self._secrets = PodSecrets.of_cluster(self._client, cluster.spec, pods)
        return self._jobs

    def report(self, job: JobRecord, cluster: ClusterRecord) -> Json | None:
        found = self.jobs(cluster).get(job.status["jobId"])
        is_this_attempt = found and (found.get("metadata") or {}).get(rules.ATTEMPT_KEY) == rules.attempt_mark(job)
        return found if is_this_attempt else None

    def whole_log(self, job: JobRecord, cluster: ClusterRecord | None) -> str | None:
        """Of a finished job, if it can still be had."""
        if not job.state.log_offset:
            return job.logs
        with contextlib.suppress(RayUnreachable):
            log = self._read_log(job, cluster) if cluster and self.report(job, cluster) else _LOG_MISSING
            return None if log.endswith(_LOG_MISSING) else log
        return None

    def driver(self, job: JobRecord, cluster: ClusterRecord) -> Driver | None:
        """Where a finished job ran; None if that Pod is gone. Raises RayUnreachable."""
        head = self._head_of(cluster)
        report = self.report(job, cluster) if head and head.ray_running else None
        if not head or not report:
            return None
        pod: Pod | None = head
        if report.get("driver_node_id"):
            ray = ask_ray(Dashboard(self._client, head, dashboard_port(cluster.spec)))
            if not ray.nodes:
                raise RayUnreachable(ray.failure)
            pods = self._context.pods(cluster.name).pods.values()
            pod = next((one for one in pods if ray.nodes.by_pod.get(one.name) == report["driver_node_id"]), None)
        group = next((one for one in (cluster.spec.head, *cluster.spec.groups) if pod and one.name == pod.group), None)
        if not pod or not group:
            return None
        written = json.loads(job.spec.get("runtimeEnvYAML", "{}")).get("working_dir", "")
        return Driver(
            pod.name, group.ray_container["name"], (report.get("runtime_env") or {}).get("working_dir") or written
        )

    def hidden(self, job: JobRecord, text: str) -> str:
        known: str = Scrubber(secrets_in(job.document)).scrub(text)
        return self._secrets.hide_in_text(known) if self._secrets else known

    def _head_of(self, cluster: ClusterRecord) -> Pod | None:
        pods = self._context.pods(cluster.name).pods.values()
        return Snapshot.of(cluster, with_lost_head(self._client, cluster, pods), {}, 0.0).pods.head

    def _has_lost_its_head(self, cluster: ClusterRecord) -> bool:
        def is_down() -> bool:
            head = self._head_of(cluster)
            return not (head and head.ray_running)

        if cluster.spec.fault_tolerant or not is_down():
            return False
        # The verdict is final, and a watch may lag.
        self._context.pods(cluster.name).refresh()
        return is_down()

    def _read_log(self, job: JobRecord, cluster: ClusterRecord) -> str:
        if self._attempt != job.state.attempt:
            self._attempt, self.log, self._raw_log = job.state.attempt, "", ""
        raw = self.jobs(cluster).logs(job.status["jobId"], only_end=self._only_log_end)
        if self._only_log_end and self._secrets and self._secrets.unread:
            return _LOG_WITHHELD
        if raw is None:
            return self.log + ("\n" if self.log.rpartition("\n")[2] else "") + _LOG_MISSING
        if raw != self._raw_log:
            # Only what is new is searched for secrets, from the start of its line.
            done = self._raw_log.rfind("\n") + 1 if raw.startswith(self._raw_log) else 0
            self.log = (self.log[: self.log.rfind("\n") + 1] if done else "") + self.hidden(job, raw[done:])
            self._raw_log = raw
        return self.log
