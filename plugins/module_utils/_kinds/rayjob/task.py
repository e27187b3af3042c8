"""A task's passes over a RayJob: they show its log, and end at wait_timeout."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from functools import partial

from ..._common.errors import RayOpsError
from ..._diagnose.diagnoser import Stuck
from ..._reconcile.contract import Context, Wait
from ..._reconcile.edit import RecordEdit
from ..._reconcile.others import plan_others
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..owner.reconcile import begin
from ..raycluster.apply import random_suffix
from . import rules
from .edit import edit_job
from .observe import JobView
from .plan import JobPolicy
from .reconcile import JobReconciler

_MOST_LINES_AT_ONCE = 500


def begin_job(
    context: Context, name: str, change: OwnerChange, package: str, policy: JobPolicy, *, rerun: bool, check_mode: bool
) -> tuple[JobRecord, JobPolicy]:
    """Returns the job as it is stored or, in check mode, would be, and the policy for the passes to come."""
    client = context.client
    live = read_record(client, JobRecord, name)
    if not live and (not change.document or policy.stops):
        raise RayOpsError(
            f"There is no RayJob {name} in namespace {client.namespace}. Check the name, or give a manifest, or "
            "cluster and entrypoint."
        )
    job = live or JobRecord(change.document or {})
    if not policy.stops:
        job = edit_job(job, change, package, random_suffix(), client.now(), rerun=rerun)
    policy = dataclasses.replace(policy, retries=job.state.attempt if rules.phase(job) == rules.SUSPENDED else "")
    edit = RecordEdit(live, job, plan_others(client, change.others))
    return begin(context, edit, partial(JobReconciler, policy=policy), check_mode=check_mode), policy


class JobTask(JobReconciler):
    def __init__(
        self,
        context: Context,
        job: JobRecord,
        policy: JobPolicy,
        package: Callable[[], bytes] | None,
        wait_timeout: float,
        on_log: Callable[..., None] | None = None,
    ) -> None:
        """`on_log(text, is_whole=...)` gets a finished job's log before any cleanup."""
        super().__init__(context, job, policy, package)
        self._wait_timeout = wait_timeout
        self._deadline = time.monotonic() + wait_timeout
        self._on_log = on_log
        self._shown = ("", 0)
        self._handed_over = ""

    def run_pass(self) -> Wait | None:
        wait, job = super().run_pass(), self.record
        # A cluster that starts or goes has a deadline of its own, and says why it missed it.
        if wait and wait.seconds and not self.clusters.are_awaited and time.monotonic() > self._deadline:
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
        if self._handed_over == job.state.attempt:
            return
        self._show(job, job.logs, job.state.log_offset, is_whole=True)
        if rules.phase(job) == rules.RETRYING:
            self.context.say(f"{job.name}: attempt {job.status['failed']} failed: {job.status['message'][:200]}")
        elif self._on_log:
            whole = self.observer.whole_log(job, cluster)
            self._on_log(job.logs if whole is None else whole, is_whole=whole is not None)
        self._handed_over = job.state.attempt

    def _show(self, job: JobRecord, log: str, first_line: int, *, is_whole: bool) -> None:
        """Prints the lines that this task has not printed. Until the log is whole, its last line may be half."""
        shown = self._shown[1] if self._shown[0] == job.state.attempt else 0
        lines = log.removesuffix("\n").split("\n") if is_whole and log else log.split("\n")[:-1]
        new = lines[max(shown - first_line, 0) :]
        if len(new) > _MOST_LINES_AT_ONCE:
            new = [f"({len(new) - _MOST_LINES_AT_ONCE} lines are left out here)", *new[-_MOST_LINES_AT_ONCE:]]
        for line in new:
            self.context.say(f"{job.name} | {line.rstrip().rpartition(chr(13))[2][:2000]}")
        self._shown = (job.state.attempt, max(shown, first_line + len(lines)))
