"""Reads what Ray says of one attempt, with the secrets in its words hidden."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import IO, NamedTuple, cast
from urllib.parse import urlsplit

from ..._common.objects import Json
from ..._common.redact import Scrubber, secrets_in
from ..._diagnose.pod_secrets import PodSecrets
from ..._diagnose.text_hider import TextHider
from ..._engine.context import Context
from ..._kube.errors import ApiError
from ..._manifest.rayjob.spec import runtime_env_of
from ..._ray.artifacts import Driver
from ..._ray.dashboard import Dashboard
from ..._ray.failed_work import FailedWork
from ..._ray.job_log import LogFile
from ..._ray.jobs import ENDED, Jobs, LocalCode, mark_of
from ..._ray.nodes import RayUnreachable
from ..._ray.pods import Pod
from ..._ray.state import ask_ray
from ..._render.ports import dashboard_port
from ..._store.code import stored_code
from ..._store.kuberay import read_cluster
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..raycluster.incidents.witness import Witness
from ..raycluster.observe.snapshot import Snapshot
from ..raycluster.plan.head import with_lost_head
from . import rules
from .attempts import LOG_CHARACTERS
from .log import MISSING, WITHHELD, LogEnd, LogTail
from .submission import FOLDER_KEY, log_start, refuse_rivals

_GLANCE_SECONDS = 15.0


class JobView(NamedTuple):
    #: The attempt's cluster, its own or a selected one.
    cluster: ClusterRecord | None = None
    #: Ray's account of this very attempt, not of another job with the same id.
    report: Json | None = None
    log: LogEnd = LogEnd()
    #: Why Ray could not be asked.
    silence: str = ""
    #: Whether that is because the cluster no longer runs, and the job with it.
    is_gone: bool = False
    #: What remembers the jobs that Ray takes now; empty unless Ray has answered.
    memory: str = ""
    #: What an inquiry into a failure has added: the incidents that the cluster's record lacks, and what had failed.
    incidents: Sequence[Json] = ()
    failed_work: Sequence[FailedWork] = ()

    @property
    def runs(self) -> bool:
        return bool(self.report and self.report["status"] not in ENDED)

    def may_run(self, job: JobRecord) -> bool:
        """It may have started, and Ray is silent now."""
        return rules.may_have_started(job) and bool(self.silence) and not self.is_gone


def read_job_cluster(context: Context, job: JobRecord) -> ClusterRecord | None:
    """A selected cluster may be KubeRay's."""
    name = job.status["rayClusterName"]
    read = partial(context.records.get, ClusterRecord)
    return read(name) if rules.has_own_cluster(job) else read_cluster(context.client, name, read)


class JobObserver:
    def __init__(self, context: Context, package: Callable[[], bytes] | None = None) -> None:
        """`package` is the job's code, if the task has it at hand."""
        self._package = package
        self._context = context
        self._client = context.client
        self._head = ""
        self._jobs: Jobs | None = None
        self._secrets: PodSecrets | None = None
        self._in_code: set[str] | None = None
        #: The log that is being followed, and its attempt.
        self._followed: tuple[str, LogFile, LogTail] | None = None
        #: The keeper follows no log, and keeps a little of each in case the head is lost: of which attempt, and when.
        self._glimpse, self._glimpsed = LogEnd(), ("", 0.0)
        self.witness = Witness(context)

    def view(self, job: JobRecord, *, with_log: bool = False) -> JobView:
        """The log is also read, whatever `with_log` says, once the job has ended."""
        name = job.status["rayClusterName"]
        cluster = read_job_cluster(self._context, job)
        if rules.phase(job) not in (rules.INITIALIZING, rules.RUNNING) and not rules.awaits_log(job):
            return JobView(cluster)
        gone = JobView(cluster, log=self.log_so_far(job), is_gone=True)
        if not cluster or cluster.deleting or cluster.spec.suspended:
            return gone._replace(silence=f"RayCluster {name} was removed or suspended")
        self.witness.watch(self._context.pods(name).pods.values())
        if rules.may_have_started(job) and self._has_lost_its_head(cluster):
            return gone._replace(silence=f"The head of RayCluster {name} went down")
        try:
            report = self.report(job, cluster)
            if report and report["status"] == "FAILED":
                report = {**report, "message": self.hidden(job, report.get("message") or "Ray gives no reason")}
            if report and (with_log or report["status"] in ENDED):
                return JobView(cluster, report, self._read_log(job, cluster, report))
            if report and not self._context.rights.has_files:
                self._glance(job, cluster, report)
            return JobView(cluster, report, self.log_so_far(job), memory=self.memory_of(cluster))
        except RayUnreachable as error:
            return JobView(cluster, silence=str(error))

    def tail(self, job: JobRecord) -> LogTail | None:
        return self._followed[2] if self._followed and self._followed[0] == job.state.attempt else None

    def forget_log(self) -> None:
        self._followed = None

    def log_so_far(self, job: JobRecord) -> LogEnd:
        tail = self.tail(job)
        return tail.end if tail else self._glimpse if self._glimpsed[0] == job.state.attempt else LogEnd()

    def jobs(self, cluster: ClusterRecord) -> Jobs:
        head = self._head_of(cluster)
        if not head or not head.ray_ready:
            raise RayUnreachable(f"the head of RayCluster {cluster.name} is not Ready")
        if not self._jobs or head.uid != self._head:
            self._head, self._jobs = head.uid, Jobs(Dashboard(self._client, head, dashboard_port(cluster.spec)))
            pods = self._context.pods(cluster.name).pods.values()
            self._secrets = PodSecrets.of_cluster(self._client, cluster.spec, pods)
        return self._jobs

    def memory_of(self, cluster: ClusterRecord) -> str:
        """Without fault tolerance, Ray's jobs end with its head's process."""
        head = self._head_of(cluster)
        return cluster.uid if cluster.spec.fault_tolerant or not head else f"{head.uid}/{head.ray_started:.0f}"

    def report(self, job: JobRecord, cluster: ClusterRecord) -> Json | None:
        found = self.jobs(cluster).get(job.status["jobId"])
        is_this_attempt = found and mark_of(found, rules.ATTEMPT_KEY) == rules.attempt_mark(job)
        return found if is_this_attempt else None

    def copy_log(self, job: JobRecord, cluster: ClusterRecord | None, into: IO[bytes]) -> bool:
        """Whether Ray still had a finished job's log. Raises RayUnreachable."""
        report = self._last_report(job, cluster) if cluster else None
        file = self.log_file(cluster, report) if cluster and report else None
        if not report or not file:
            return False

        def write(pieces: Iterable[bytes]) -> None:
            hider = TextHider(self._secrets_of(job))
            if into.seekable() and into.tell():
                into.seek(0)
                into.truncate()
            for piece in pieces:
                into.write(hider.feed(piece).encode(errors="surrogateescape"))
            into.write(hider.feed(b"", is_last=True).encode(errors="surrogateescape"))

        return file.copy(log_start(report), write)

    def log_file(self, cluster: ClusterRecord, report: Json) -> LogFile | None:
        """None until the job's driver has started."""
        if not report.get("driver_node_id"):
            return None
        dashboard, url = self.jobs(cluster).dashboard, report.get("driver_agent_http_address") or ""
        pods = self._context.pods(cluster.name).pods.values()
        # Pods that share an address, as with host networking, all lead to the same agent.
        pod = next((one for one in pods if one.ray_running and one.ip == urlsplit(url).hostname), None)
        pod = pod or self._pod_of_node(cluster, report["driver_node_id"])
        return LogFile(dashboard, dashboard.agent(pod, url) if pod and url else None, report)

    def driver(self, job: JobRecord, cluster: ClusterRecord) -> Driver | None:
        """Where a finished job ran; None if that Pod is gone, or it never ran. Raises RayUnreachable."""
        report = self._last_report(job, cluster) or {}
        pod = self._pod_of_node(cluster, report["driver_node_id"]) if report.get("driver_node_id") else None
        group = next((one for one in (cluster.spec.head, *cluster.spec.groups) if pod and one.name == pod.group), None)
        if not pod or not group:
            return None
        refuse_rivals(job, self.jobs(cluster), report)
        source = runtime_env_of(job.spec).get("working_dir") or (report.get("runtime_env") or {}).get("working_dir")
        own_folder = mark_of(report, FOLDER_KEY)
        is_shared = not (own_folder or rules.has_fresh_cluster(job))
        ran = (report["start_time"] / 1000, (report.get("end_time") or 0) / 1000) if is_shared else None
        return Driver(pod.name, group.ray_container["name"], source or "", own_folder, ran)

    def hidden(self, job: JobRecord, text: str) -> str:
        known: str = Scrubber(self.own_secrets(job)).scrub(text)
        return self._secrets.hide_in_text(known) if self._secrets else known

    def own_secrets(self, job: JobRecord) -> set[str]:
        if self._in_code is None:
            code = self._package() if self._package else self._stored_code(job)
            self._in_code = LocalCode.unpack(code).credentials() if code else set()
        return secrets_in(job.document) | self._in_code

    def _stored_code(self, job: JobRecord) -> bytes | None:
        try:
            return stored_code(self._client, job) if job.state.stored_code else None
        except ApiError as error:
            if not error.is_permission:
                raise
            return None

    def _secrets_of(self, job: JobRecord) -> PodSecrets:
        """Once Ray has been asked."""
        secrets = cast(PodSecrets, self._secrets)
        secrets.add(self.own_secrets(job))
        return secrets

    def _last_report(self, job: JobRecord, cluster: ClusterRecord) -> Json | None:
        head = None if cluster.deleting else self._head_of(cluster)
        return self.report(job, cluster) if head and head.ray_running else None

    def _pod_of_node(self, cluster: ClusterRecord, node: str) -> Pod | None:
        ray = ask_ray(self.jobs(cluster).dashboard)
        if not ray.nodes:
            raise RayUnreachable(ray.failure)
        pods = self._context.pods(cluster.name).pods.values()
        return next((one for one in pods if ray.nodes.by_pod.get(one.name) == node), None)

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

    def _read_log(self, job: JobRecord, cluster: ClusterRecord, report: Json) -> LogEnd:
        followed = self._followed if self.tail(job) else None
        if not followed:
            file = self.log_file(cluster, report)
            if not file:
                return LogEnd()
            if self._withholds(job):
                return WITHHELD
            followed = (job.state.attempt, file, LogTail(self._secrets_of(job), log_start(report)))
        earlier = self.log_so_far(job)
        self._followed = followed
        followed[2].catch_up(followed[1], has_ended=report["status"] in ENDED)
        end = followed[2].end
        # With fault tolerance, a new head tells of the job and has none of its log.
        is_lost = end.text == MISSING and not earlier.text.endswith(MISSING)
        return end._replace(text=earlier.text + MISSING) if is_lost else end

    def _withholds(self, job: JobRecord) -> bool:
        is_unsure = self._secrets_of(job).unread or (job.state.code_has_credentials and not self._in_code)
        return bool(is_unsure) and not self._context.rights.has_files

    def _glance(self, job: JobRecord, cluster: ClusterRecord, report: Json) -> None:
        attempt, at = self._glimpsed
        if attempt != job.state.attempt:
            self._glimpse, at = LogEnd(), -math.inf
        file = self.log_file(cluster, report) if time.monotonic() - at > _GLANCE_SECONDS else None
        if file:
            self._glimpsed = job.state.attempt, time.monotonic()
        if file and not self._withholds(job):
            tail = LogTail(self._secrets_of(job), log_start(report), LOG_CHARACTERS)
            tail.catch_up(file.without_streaming(), has_ended=False)
            self._glimpse = tail.end if tail.end.text else self._glimpse
