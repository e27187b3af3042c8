"""A task's passes over a RayJob: they show its log, and end at wait_timeout."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._common.errors import Interrupted, RayOpsError
from ..._common.words import listed, start_of
from ..._engine.context import Context, Wait
from ..._ray.artifacts import fetch_artifacts
from ..._store.code import MOST_CODE_BYTES
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..owner.kind import Terms
from . import rules
from .attempts import number_of
from .bundle_dest import save_bundle
from .kind import JobKind
from .log_dest import save_log
from .log_printer import LogPrinter
from .observe import JobView
from .plan import REQUESTED, Files
from .receipt import holds_all, receipt_for


class Outputs(NamedTuple):
    log_dest: str = ""
    artifacts_dest: str = ""
    bundle_dest: str = ""
    #: Whether a job that had ended before this task is worth a word.
    expects_a_run: bool = True


class JobTask(JobKind):
    def __init__(
        self,
        context: Context,
        job: JobRecord,
        terms: Terms,
        package: Callable[[], bytes] | None,
        wait_timeout: float,
        outputs: Outputs,
    ) -> None:
        super().__init__(context, job, terms, package)
        stores_code = bool(package and len(package()) <= MOST_CODE_BYTES)
        self.files = Files(bool(package), stores_code, bool(outputs.artifacts_dest))
        #: The files that this task has brought back.
        self.artifacts: list[str] = []
        #: Why there are none, if they can no longer be had.
        self.lost_artifacts = ""
        #: The archives in bundle_dest.
        self.bundles: list[str] = []
        self._as_found = job
        self._wait_timeout = wait_timeout
        self._deadline = time.monotonic() + wait_timeout
        self._log_dest, self._artifacts_dest, self._bundle_dest, self._expects_a_run = outputs
        self._printers: dict[str, LogPrinter] = {}
        self._handed_over = self._fetched = self._receipt = ""
        self._follows = False

    def read(self) -> bool:
        # A preview reads nothing again, and prints no log.
        self._follows = self.terms.wait
        return super().read()

    def observe(self, attempt: JobRecord) -> JobView:
        job = self.record
        follows = self._follows and not job.state.previous and not job.deleting
        view = self.observer.view(attempt, with_log=follows)
        if follows:
            self._print_what_is_new(job)
        return view

    def conclude(self, wait: Wait | None) -> Wait | None:
        wait, job = super().conclude(wait), self.record
        # A cluster that starts or goes has a deadline of its own, and says why it missed it.
        is_late = time.monotonic() - self.context.queue_clock.spent > self._deadline
        if wait and wait.seconds and not self.awaits_a_cluster and is_late:
            waits = rules.why_pending(job) and f" {rules.why_pending(job)}."
            raise Interrupted(
                f"RayJob {job.name} has not ended after wait_timeout ({self._wait_timeout:.0f} s), and "
                f"goes on.{waits} Run the task again to pick it up, or with state: stopped to end it."
            )
        return wait

    def say_if_nothing_ran(self, job: JobRecord) -> None:
        if rules.is_finished(self._as_found) and self._expects_a_run and not job.spec.get("suspend"):
            times = {**job.status, **job.status.get("rayJobInfo", {})}
            self.announce(
                f"Nothing ran now: RayJob {job.name} ran from {times['startTime']} to {times['endTime']}. "
                "To run it again, set rerun."
            )

    def hand_over(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        if self._handed_over == job.state.attempt:
            return
        self._print_the_rest(job)
        if self._bundle_dest:
            self.rest()
            began, secrets = time.monotonic(), self.observer.own_secrets(job)
            self.bundles += filter(None, [save_bundle(self.context, self._bundle_dest, job, cluster, secrets)])
            self._deadline += time.monotonic() - began
        if rules.phase(job) == rules.RETRYING:
            self.context.say(f"{job.name}: attempt {number_of(job)} failed: {start_of(job.status['message'], 300)}")
        elif self._log_dest:
            self.rest()
            if not save_log(self._log_dest, job, partial(self.observer.copy_log, job, cluster)):
                self.context.warnings.append(
                    f"log_dest has only the stored end of the log of RayJob {job.name}: Ray no longer gives the rest."
                )
            self._deadline = time.monotonic() + self._wait_timeout
        self._handed_over = job.state.attempt

    def describe_fetch(self, cluster: ClusterRecord | None) -> None:
        job = self.record
        if holds_all(self._artifacts_dest, job.state.artifacts, job.state.receipt):
            return
        if (cluster and not cluster.deleting) or not rules.is_finished(job):
            self.context.log.add("fetch", "Artifacts", REQUESTED, job.name)
        else:
            self.context.warnings.append(self._gone(job))

    def fetch_artifacts(self, cluster: ClusterRecord | None) -> str:
        context, job, dest = self.context, self.record, self._artifacts_dest
        patterns = job.state.artifacts
        if self._fetched == job.state.attempt or holds_all(dest, patterns, job.state.receipt):
            self._fetched = job.state.attempt
            return self._receipt
        self.rest()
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
        return self._receipt

    def _gone(self, job: JobRecord) -> str:
        return (
            f"The artifacts of RayJob {job.name} are gone: no Pod that ran it is left, and what is in "
            f"{self._artifacts_dest} is not known to be its files. Set rerun to make them again, or leave "
            "artifacts_dest out."
        )

    def _print_what_is_new(self, job: JobRecord) -> None:
        tail = self.observer.tail(job)
        if tail:
            self._printer(job).add(tail.take_unseen(), is_last=tail.has_ended)

    def _print_the_rest(self, job: JobRecord) -> None:
        self._print_what_is_new(job)
        tail = self.observer.tail(job)
        if not (tail and tail.has_ended):
            self._printer(job).finish_from(job.logs)

    def _printer(self, job: JobRecord) -> LogPrinter:
        printer = LogPrinter(lambda line: self.context.say(f"{job.name} | {line}"))
        return self._printers.setdefault(job.state.attempt, printer)
