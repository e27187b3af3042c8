"""A RayJob's run: from whatever state its record is in, to the end of the job and its cleanup."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._diagnose.diagnoser import Stuck
from ..._kube.errors import Conflict
from ..._ray.jobs import SubmissionRefused
from ..._ray.nodes import RayUnreachable
from ..._ray.package import content_digest
from ..._reconcile.cursor import Superseded
from ..._reconcile.workload import WorkloadRun
from ..._render.job_service import job_service_name, render_job_service
from ..._store.raycluster import Record
from ..._store.records import read_record
from ..._store.workload import Workload
from ..raycluster import model
from ..raycluster.access import describe_access
from ..raycluster.apply import random_suffix
from ..raycluster.model import Policy
from ..raycluster.reconcile import Reconciler
from . import rules
from .cleanup import without_workers
from .observe import ClusterGone, JobWatch
from .start import JobRequest, previous_attempt, require_package, start

#: How long Ray may give no answer before the run gives up. The job is left as it is.
_UNREACHABLE_SECONDS = 300.0
_HEAL_EVERY = 15.0
_HEAL = Policy(groups=frozenset(), rolls=False, drains=False)
_MOST_LINES_AT_ONCE = 500
_START_TRIES = 10


class JobRun:
    def __init__(self, run: WorkloadRun, request: JobRequest, on_log: Callable[..., None] | None = None) -> None:
        """`on_log(text, is_whole=...)` gets a finished job's log before any cleanup."""
        self._on_log = on_log
        self.watch = JobWatch(run.client)
        self._run = run
        self._request = request
        self._carried = run.cursor.extra

    def run(self) -> Workload | None:
        """The job as the run leaves it, or None if the slice ends first."""
        run, request = self._run, self._request
        if not run.cursor.uid:
            run.cursor.deadline = time.time() + request.wait_timeout
            for tries_left in reversed(range(_START_TRIES)):
                try:
                    job = start(run, request)
                    break
                except Conflict:
                    if not tries_left:
                        raise
            if request.check_mode:
                return job
        while True:
            try:
                done = self._step(run.current())
                self._carried.pop("unreachable_since", None)
                if done:
                    return done
            except Conflict:
                time.sleep(0.1)
            except RayUnreachable as error:
                self._bear(error)
            if time.time() > run.cursor.deadline:
                raise RayOpsError(
                    f"RayJob {run.cursor.name} has not ended after wait_timeout ({request.wait_timeout:.0f} s), and "
                    "goes on. Run the task again to pick it up, or with state: stopped to end it."
                )
            if run.progress.slice_is_over():
                return None

    def remove(self) -> bool:
        """For `state: absent`. False if the slice ends first."""
        run, job = self._run, self._run.read()
        if not job:
            return True
        preview_in = run.log if self._request.check_mode else None
        for attempt in filter(None, (previous_attempt(job), job)):
            name = attempt.status["rayClusterName"]
            if rules.phase(attempt) in (rules.INITIALIZING, rules.RUNNING) and not run.own_cluster(job, name):
                self._stop(attempt, "requested")
            if not run.remove_cluster(job, name, preview_in=preview_in):
                return False
        run.remove_record(job, [job_service_name(job.name)], preview_in=preview_in)
        run.describe(None, job, run.log)
        return True

    def _step(self, job: Workload) -> Workload | None:
        """Takes one step. Returns the job once this run has nothing more to do for it."""
        run, phase, previous = self._run, rules.phase(job), previous_attempt(job)
        if previous:
            if not rules.is_finished(previous):
                self._stop(previous, model.CHANGED)
            if run.remove_cluster(job, previous.status["rayClusterName"]):
                run.store(job, rules.new_attempt(job, job.state["attempt"], time.time()).with_state(previous=None))
        elif rules.is_finished(job):
            self._show(job, job.logs, job.state.get("log_offset", 0), is_whole=True)
            if self._on_log:
                whole = self.watch.whole_log(job)
                self._on_log(job.logs if whole is None else whole, is_whole=whole is not None)
            return self._clean_up(job)
        elif (self._request.state == "stopped" or job.spec.get("suspend")) and self._ended_by_itself(job):
            pass
        elif self._request.state == "stopped":
            stopped = self._stop(job, "requested")
            run.store(
                job, rules.ended(stopped.with_status(jobStatus=stopped.status.get("jobStatus", "STOPPED")), time.time())
            )
        elif job.spec.get("suspend"):
            return self._suspend(job)
        elif phase in (rules.RETRYING, rules.SUSPENDED):
            self._retry(job)
        elif phase == rules.INITIALIZING:
            self._launch(job)
        else:
            return self._follow(job)
        return None

    def _ended_by_itself(self, job: Workload) -> bool:
        """Stores an end that nobody has seen yet, or a resumed job would run a second time."""
        if rules.phase(job) == rules.RUNNING:
            with contextlib.suppress(RayUnreachable):
                polled = self.watch.poll(job, with_log=False, may_stop=False)
                if polled.status.get("jobStatus") in ("SUCCEEDED", "FAILED"):
                    return bool(self._run.store(job, polled))
        return False

    def _stop(self, job: Workload, reason: str) -> Workload:
        stopped = job
        try:
            # Also while Initializing: it may have been submitted by a run that died before it could say so.
            stopped = job if self._request.check_mode else self.watch.stop(job)
        except RayUnreachable:
            ends_with_its_cluster = self._request.state != "stopped" and self._run.own_cluster(
                job, job.status["rayClusterName"]
            )
            if rules.phase(job) == rules.RUNNING and not ends_with_its_cluster:
                raise
        if rules.RUNNING in (rules.phase(job), rules.phase(stopped)):
            self._run.log.add("stop", "RayJob", reason, job.status["jobId"])
        return stopped

    def _suspend(self, job: Workload) -> Workload | None:
        if rules.phase(job) != rules.SUSPENDED:
            job = self._run.store(job, self._stop(job, "requested").with_status(jobDeploymentStatus=rules.SUSPENDED))
        return job if self._run.remove_cluster(job, job.status["rayClusterName"]) else None

    def _retry(self, job: Workload) -> None:
        if rules.phase(job) == rules.RETRYING:
            self._show(job, job.logs, job.state.get("log_offset", 0), is_whole=True)
            self._run.progress.note(f"{job.name}: attempt {job.status['failed']} failed: {job.status['message'][:200]}")
        if self._run.remove_cluster(job, job.status["rayClusterName"]):
            require_package(job, self._request)
            self._run.store(job, rules.new_attempt(job, random_suffix(), time.time()))

    def _launch(self, job: Workload) -> None:
        run, name = self._run, job.status["rayClusterName"]
        report = None
        with contextlib.suppress(RayUnreachable):
            report = self.watch.report(job)
        late = None if report else rules.passed_deadline(job, time.time())
        if late:
            run.store(job, rules.ended(job, time.time(), reason=late[0], message=late[1]))
            return
        if not report and rules.has_own_cluster(job) and not self._start_cluster(job):
            return
        if not report and self._request.package:
            # The folder may have been edited while the cluster started. The record says what really ran.
            digest = content_digest(self._request.package())
            job = run.store(job, job.with_state(package=digest, identity=rules.identity(job.spec, digest)))
        try:
            report = report or self._submit(job)
        except SubmissionRefused as error:
            message = self.watch.hidden(job, f"Ray refused the job: {error}")
            run.store(job, rules.ended(job, time.time(), reason="SubmissionFailed", message=message))
            return
        cluster = read_record(run.client, name)
        url = describe_access(cluster.spec())["dashboard_url"].partition("://")[2] if cluster else None
        run.store(job, rules.with_report(job, report).with_status(dashboardURL=url))
        run.progress.note(f"{job.name}: submitted to RayCluster {name} as {job.status['jobId']}")

    def _start_cluster(self, job: Workload) -> bool:
        run, name = self._run, job.status["rayClusterName"]
        timeout = min([run.options.timeout, *(due - time.time() for due, _, _ in rules.deadlines(job))])
        try:
            failure = self._carried.get("start_failure")
            if not failure:
                cluster = run.converge_cluster(
                    job, job.cluster_document(name, job.spec["rayClusterSpec"]), timeout=timeout
                )
                if cluster:
                    run.sync_services(job, [render_job_service(job.name, job.object_labels(), cluster.record.spec())])
                return bool(cluster)
        except Stuck as error:
            if rules.passed_deadline(job, time.time()):
                return False
            if not any(
                not delay and policy != "DeleteWorkers" for delay, policy in rules.cleanup_rules(job, succeeded=False)
            ):
                raise
            failure = self._carried["start_failure"] = self.watch.hidden(job, str(error))
        # The job has not run, so the next run tries again; but a cluster that would not outlive a failure goes now.
        if run.remove_cluster(job, name):
            run.store(job, job.with_status(jobDeploymentStatus=rules.SUSPENDED, reason="ClusterFailed"))
            raise Stuck(f"{failure}\nThe job was not submitted, and its cluster was removed.")
        return False

    def _submit(self, job: Workload) -> Json:
        jobs, job_id, pack = self.watch.jobs(job), job.status["jobId"], self._request.package
        earlier = jobs.get(job_id)
        if earlier and not self.watch.report(job):
            ours = (earlier.get("metadata") or {}).get(rules.ATTEMPT_KEY, "").startswith(f"{job.name}/")
            if not ours or earlier["status"] not in rules.ENDED:
                raise RayOpsError(
                    f"RayCluster {job.status['rayClusterName']} already has another job with the id {job_id}. "
                    "Change spec.jobId, or leave it out."
                )
            jobs.forget(job_id)
        package = pack() if pack else b""
        uri = jobs.upload(f"_ray_pkg_{content_digest(package)}.zip", package) if package else ""
        jobs.submit(rules.submission(job, uri))
        report = self.watch.report(job)
        if not report:
            raise RayUnreachable("Ray took the job but does not list it")
        self._run.log.add("submit", "RayJob", model.MISSING, job_id)
        return report

    def _follow(self, job: Workload) -> Workload | None:
        self._heal(job)
        job = self._run.store(job, self.watch.poll(job, with_log=True))
        if rules.phase(job) != rules.RUNNING:
            if self.watch.log:
                self._show(job, self.watch.log, 0, is_whole=True)
            return None
        if not self._request.wait:
            return job
        self._show(job, self.watch.log, 0, is_whole=False)
        # Ray has no way to ask for only the new part of a log, so a long one is asked for less often.
        time.sleep(min(0.5 + len(self.watch.log) / 1e6, 30))
        return None

    def _heal(self, job: Workload) -> None:
        """A job may run for days, and while this run waits nobody else replaces its cluster's lost Pods."""
        run, now = self._run, time.time()
        if not self._request.wait or now - self._carried.setdefault("healed_at", now) < _HEAL_EVERY:
            return
        self._carried["healed_at"] = now
        cluster = run.own_cluster(job, job.status["rayClusterName"])
        if not cluster or cluster.has_keeper:
            return

        def accept(record: Record | None) -> Record:
            if not record or record.deleting:
                raise Superseded
            return record

        try:
            reconciler = Reconciler(run.client, cluster.name, run.log, accept)
            reconciler.run_pass(reconciler.observe(), _HEAL, _HEAL_EVERY)
        except (Superseded, Conflict):
            pass
        except RayOpsError as error:
            run.progress.note(f"{job.name}: cannot repair its cluster: {str(error)[:300]}")

    def _clean_up(self, job: Workload) -> Workload | None:
        run, name = self._run, job.status["rayClusterName"]
        policy = rules.due_cleanup(job, time.time())
        cluster = run.own_cluster(job, name)
        if policy == "DeleteWorkers":
            if cluster and not run.converge_cluster(job, without_workers(cluster)):
                return None
        elif not policy:
            return job
        elif not run.remove_cluster(job, name):
            return None
        elif policy == "DeleteSelf":
            run.remove_record(job, [job_service_name(job.name)])
            return job.with_state(cleaned=policy)
        else:
            run.sync_services(job, (), [job_service_name(job.name)])
        return run.store(job, job.with_state(cleaned=policy))

    def _show(self, job: Workload, log: str, first_line: int, *, is_whole: bool) -> None:
        """Prints the lines that this run has not printed. Until the log is whole, its last line may be half."""
        attempt, shown = self._carried.get("shown", ("", 0))
        shown = shown if attempt == job.state["attempt"] else 0
        lines = log.removesuffix("\n").split("\n") if is_whole and log else log.split("\n")[:-1]
        new = lines[max(shown - first_line, 0) :]
        if len(new) > _MOST_LINES_AT_ONCE:
            new = [f"({len(new) - _MOST_LINES_AT_ONCE} lines are left out here)", *new[-_MOST_LINES_AT_ONCE:]]
        self._run.progress.lines += [f"{job.name} | {line.rstrip().rpartition(chr(13))[2][:2000]}" for line in new]
        self._carried["shown"] = (job.state["attempt"], max(shown, first_line + len(lines)))

    def _bear(self, error: RayUnreachable) -> None:
        self.watch.reconnect()
        waited = time.time() - self._carried.setdefault("unreachable_since", time.time())
        if isinstance(error, ClusterGone) or waited > _UNREACHABLE_SECONDS:
            raise RayOpsError(
                f"Cannot reach RayJob {self._run.cursor.name}: {error}. The job is left as it is; check its cluster "
                "and run the task again."
            ) from error
        self._run.progress.note(f"{self._run.cursor.name}: waiting for Ray: {str(error)[:300]}")
        time.sleep(1.5)
