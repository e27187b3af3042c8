"""A task's passes over a RayJob: they show its log, and end at wait_timeout."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.words import listed, start_of
from ..._diagnose.diagnoser import Stuck
from ..._engine.context import Context, Wait
from ..._engine.objects.others import plan_others
from ..._engine.proposal import RecordEdit
from ..._ray.artifacts import fetch_artifacts
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.reconcile import begin
from ..raycluster.steps.apply import random_suffix
from . import rules
from .edit import JobChange
from .log_dest import save_log
from .log_printer import LogPrinter
from .observe import JobObserver, JobView
from .plan import REQUESTED, JobPolicy
from .receipt import holds_all, receipt_for
from .reconcile import JobReconciler
from .status import describe_run


def begin_job(
    context: Context,
    name: str,
    edit: JobChange,
    make_task: Callable[[Context, JobRecord], JobTask],
    *,
    check_mode: bool,
) -> JobRecord:
    """Returns the job as it is stored or, in check mode, would be."""
    client, change = context.client, edit.change
    live = read_record(client, JobRecord, name)
    if not live and (not change.document or change.state == "stopped"):
        raise RayOpsError(
            f"There is no RayJob {name} in namespace {client.namespace}. Check the name, or give a manifest, or "
            "cluster and entrypoint."
        )
    job = live or JobRecord(change.document or {})
    if change.state != "stopped":
        job = edit.apply(job, random_suffix(), client.now())
        if live and not (edit.rerun or edit.allow_restart or job.spec.get("suspend")):
            _refuse_to_end(context, live, rules.changed_inputs(live, job))
        if live and _gives_up_artifacts(live, job):
            context.notes.append(f"The artifacts of job {live.status['jobId']} were never fetched, and are given up.")
    elif edit.artifacts:
        job = edit.with_artifacts(job)
    return begin(context, RecordEdit(live, job, plan_others(client, change.others)), make_task, check_mode=check_mode)


def _gives_up_artifacts(live: JobRecord, job: JobRecord) -> bool:
    """A job that nobody waited for has ended long before its record says so."""
    has_run = rules.is_finished(live) or rules.phase(live) == rules.RUNNING
    return has_run and rules.awaits_fetch(live) and (job.state.attempt != live.state.attempt or not job.state.artifacts)


def _refuse_to_end(context: Context, live: JobRecord, changed: list[str]) -> None:
    """Ray is asked, since the job may have ended, or started, with no run there to store that."""
    view = JobObserver(context).view(live) if changed and not live.state.previous else JobView()
    if view.runs or view.may_run(live):
        raise RayOpsError(
            f"The change to {listed(changed)} would run RayJob {live.name} anew, and stop {describe_run(live)}. "
            "Nothing was changed. Run again once that job has ended, or set allow_restart to go ahead."
        )


class JobTask(JobReconciler):
    def __init__(
        self,
        context: Context,
        job: JobRecord,
        policy: JobPolicy,
        package: Callable[[], bytes] | None,
        wait_timeout: float,
        log_dest: str = "",
        artifacts_dest: str = "",
    ) -> None:
        retries = job.state.attempt if rules.phase(job) == rules.SUSPENDED else ""
        super().__init__(
            context, job, dataclasses.replace(policy, retries=retries, fetches=bool(artifacts_dest)), package
        )
        #: The files that this task has brought back.
        self.artifacts: list[str] = []
        #: Why there are none, if they can no longer be had.
        self.lost_artifacts = ""
        self._as_found = job
        self._wait_timeout = wait_timeout
        self._deadline = time.monotonic() + wait_timeout
        self._log_dest = log_dest
        self._artifacts_dest = artifacts_dest
        self._printers: dict[str, LogPrinter] = {}
        self._handed_over = self._fetched = self._receipt = ""

    def run_pass(self) -> Wait | None:
        wait, job = super().run_pass(), self.record
        # A cluster that starts or goes has a deadline of its own, and says why it missed it.
        is_late = time.monotonic() - self.context.queue_clock.spent > self._deadline
        if wait and wait.seconds and not self.clusters.are_awaited and is_late:
            waits = rules.why_pending(job) and f" {rules.why_pending(job)}."
            raise RayOpsError(
                f"RayJob {job.name} has not ended after wait_timeout ({self._wait_timeout:.0f} s), and "
                f"goes on.{waits} Run the task again to pick it up, or with state: stopped to end it."
            )
        is_down = job.status.get("reason") == rules.CLUSTER_FAILED and not (job.spec.get("suspend") or job.deleting)
        if not wait and is_down:
            raise Stuck(f"{job.status['message']}\nThe job was not submitted, and its cluster was removed.")
        return wait

    def follow(self, job: JobRecord) -> None:
        tail = self.observer.tail(job)
        if tail:
            self._printer(job).add(tail.take_unseen(), is_last=tail.has_ended)

    def store(self, record: JobRecord) -> None:
        # The plan was made before the files were fetched.
        super().store(record.with_state(receipt=self._receipt) if self._receipt and record.state.fetched else record)

    def hand_over(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        if rules.is_finished(self._as_found) and not (self.policy.stops or job.spec.get("suspend")):
            times = {**job.status, **job.status.get("rayJobInfo", {})}
            self.announce(
                f"Nothing ran now: RayJob {job.name} ran from {times['startTime']} to {times['endTime']}. "
                "To run it again, set rerun."
            )
        if self.previews or self._handed_over == job.state.attempt:
            return
        self._print_the_rest(job)
        if rules.phase(job) == rules.RETRYING:
            self.context.say(
                f"{job.name}: attempt {job.status['failed']} failed: {start_of(job.status['message'], 200)}"
            )
        elif self._log_dest:
            if not save_log(self._log_dest, job, partial(self.observer.copy_log, job, cluster)):
                self.context.warnings.append(
                    f"log_dest has only the stored end of the log of RayJob {job.name}: Ray no longer gives the rest."
                )
            self._deadline = time.monotonic() + self._wait_timeout
        self._handed_over = job.state.attempt

    def fetch_artifacts(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        context, patterns, dest = self.context, job.state.artifacts, self._artifacts_dest
        if self._fetched == job.state.attempt or holds_all(dest, patterns, job.state.receipt):
            self._fetched = job.state.attempt
            return
        if self.previews:
            if (cluster and not cluster.deleting) or not rules.is_finished(self._as_found):
                context.log.add("fetch", "Artifacts", REQUESTED, job.name)
            else:
                context.warnings.append(self._gone(job))
            return
        driver = self.observer.driver(job, cluster) if cluster else None
        if driver:
            context.say(f"{job.name}: fetching its artifacts from {driver.pod}")
            self.artifacts, unmatched = fetch_artifacts(self.client, driver, patterns, dest)
            if not self.artifacts and job.status.get("jobStatus") == "SUCCEEDED":
                raise RayOpsError(
                    f"RayJob {job.name} succeeded, but no file of its own in its working folder matches "
                    f"{listed(unmatched)}. Nothing was cleaned up. Correct artifacts, or leave it out, and run again."
                )
            context.warnings += [f"artifacts: no file of RayJob {job.name} matches {pattern}." for pattern in unmatched]
            context.log.add("fetch", "Artifacts", REQUESTED, job.name)
            self._receipt = receipt_for(dest, self.artifacts)
        else:
            self.lost_artifacts = self._gone(job)
        self._fetched, self._deadline = job.state.attempt, time.monotonic() + self._wait_timeout

    def _gone(self, job: JobRecord) -> str:
        return (
            f"The artifacts of RayJob {job.name} are gone: no Pod that ran it is left, and what is in "
            f"{self._artifacts_dest} is not known to be its files. Set rerun to make them again, or leave "
            "artifacts_dest out."
        )

    def _print_the_rest(self, job: JobRecord) -> None:
        self.follow(job)
        tail = self.observer.tail(job)
        if not (tail and tail.has_ended):
            self._printer(job).finish_from(job.logs)

    def _printer(self, job: JobRecord) -> LogPrinter:
        printer = LogPrinter(lambda line: self.context.say(f"{job.name} | {line}"))
        return self._printers.setdefault(job.state.attempt, printer)
