"""A task's passes over a RayJob: they show its log, and end at wait_timeout."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Callable

from ..._common.errors import RayOpsError
from ..._common.words import listed, start_of
from ..._diagnose.diagnoser import Stuck
from ..._ray.artifacts import fetch_artifacts
from ..._reconcile.contract import Context, Wait
from ..._reconcile.edit import RecordEdit
from ..._reconcile.others import plan_others
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.reconcile import begin
from ..raycluster.apply import random_suffix
from . import rules
from .edit import JobChange
from .observe import JobObserver, JobView
from .plan import REQUESTED, JobPolicy
from .reconcile import JobReconciler
from .status import describe_run

_MOST_LINES_AT_ONCE = 500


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
    elif edit.artifacts:
        job = edit.with_artifacts(job)
    return begin(context, RecordEdit(live, job, plan_others(client, change.others)), make_task, check_mode=check_mode)


def _refuse_to_end(context: Context, live: JobRecord, changed: list[str]) -> None:
    """Ray is asked, since the job may have ended, or started, with no run there to store that."""
    view = JobObserver(context).view(live) if changed and not live.state.previous else JobView()
    if view.runs or view.may_run(live):
        raise RayOpsError(
            f"The change to {listed(changed)} would stop {describe_run(live)}, and run RayJob {live.name} anew. "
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
        on_log: Callable[..., None] | None = None,
        artifacts_dest: str = "",
    ) -> None:
        """`on_log(text, is_whole=...)` gets a finished job's log before any cleanup."""
        retries = job.state.attempt if rules.phase(job) == rules.SUSPENDED else ""
        fetches = bool(artifacts_dest) and not (job.state.fetched and os.path.isdir(artifacts_dest))
        super().__init__(context, job, dataclasses.replace(policy, retries=retries, fetches=fetches), package)
        #: The files that this task has brought back.
        self.artifacts: list[str] = []
        self._as_found = job
        self._wait_timeout = wait_timeout
        self._deadline = time.monotonic() + wait_timeout
        self._on_log = on_log
        self._artifacts_dest = artifacts_dest
        self._shown = ("", 0)
        self._handed_over = self._fetched = ""

    def run_pass(self) -> Wait | None:
        wait, job = super().run_pass(), self.record
        # A cluster that starts or goes has a deadline of its own, and says why it missed it.
        is_late = time.monotonic() - self.context.queue_clock.spent > self._deadline
        if wait and wait.seconds and not self.clusters.are_awaited and is_late:
            raise RayOpsError(
                f"RayJob {job.name} has not ended after wait_timeout ({self._wait_timeout:.0f} s), and "
                "goes on. Run the task again to pick it up, or with state: stopped to end it."
            )
        is_down = job.status.get("reason") == rules.CLUSTER_FAILED and not (job.spec.get("suspend") or job.deleting)
        if not wait and is_down:
            raise Stuck(f"{job.status['message']}\nThe job was not submitted, and its cluster was removed.")
        return wait

    def follow(self, job: JobRecord, view: JobView) -> None:
        self._show(job, view.log, 0, is_whole=not view.runs)

    def hand_over(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        if rules.is_finished(self._as_found) and not (self.policy.stops or job.spec.get("suspend")):
            times = {**job.status, **job.status.get("rayJobInfo", {})}
            self.announce(
                f"Nothing ran now: RayJob {job.name} ran from {times['startTime']} to {times['endTime']}. "
                "To run it again, set rerun."
            )
        if self.previews or self._handed_over == job.state.attempt:
            return
        self._show(job, job.logs, job.state.log_offset, is_whole=True)
        if rules.phase(job) == rules.RETRYING:
            self.context.say(
                f"{job.name}: attempt {job.status['failed']} failed: {start_of(job.status['message'], 200)}"
            )
        elif self._on_log:
            whole = self.observer.whole_log(job, cluster)
            self._on_log(job.logs if whole is None else whole, is_whole=whole is not None)
        self._handed_over = job.state.attempt

    def fetch_artifacts(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        context, patterns = self.context, job.state.artifacts
        if self._fetched == job.state.attempt:
            return
        if self.previews:
            if (cluster and not cluster.deleting) or not rules.is_finished(self._as_found):
                context.log.add("fetch", "Artifacts", REQUESTED, job.name)
            return
        driver = self.observer.driver(job, cluster) if cluster and not cluster.deleting else None
        if driver:
            context.say(f"{job.name}: fetching its artifacts from {driver.pod}")
            self.artifacts, unmatched = fetch_artifacts(self.client, driver, patterns, self._artifacts_dest)
            if not self.artifacts and job.status.get("jobStatus") == "SUCCEEDED":
                raise RayOpsError(
                    f"RayJob {job.name} succeeded, but no file in its working folder matches {listed(unmatched)}. "
                    "Nothing was cleaned up. Correct artifacts, or leave it out, and run again."
                )
            context.warnings += [f"artifacts: no file of RayJob {job.name} matches {pattern}." for pattern in unmatched]
            context.log.add("fetch", "Artifacts", REQUESTED, job.name)
        else:
            context.warnings.append(
                f"The artifacts of RayJob {job.name} cannot be fetched: no Pod that ran it is left."
            )
        self._fetched, self._deadline = job.state.attempt, time.monotonic() + self._wait_timeout

    def _show(self, job: JobRecord, log: str, first_line: int, *, is_whole: bool) -> None:
        """Prints the lines that this task has not printed. Until the log is whole, its last line may be half."""
        shown = self._shown[1] if self._shown[0] == job.state.attempt else 0
        lines = log.removesuffix("\n").split("\n") if is_whole and log else log.split("\n")[:-1]
        new = lines[max(shown - first_line, 0) :]
        if len(new) > _MOST_LINES_AT_ONCE:
            new = [f"({len(new) - _MOST_LINES_AT_ONCE} lines are left out here)", *new[-_MOST_LINES_AT_ONCE:]]
        for line in new:
            self.context.say(f"{job.name} | {start_of(line.rstrip().rpartition(chr(13))[2], 2000)}")
        self._shown = (job.state.attempt, max(shown, first_line + len(lines)))
