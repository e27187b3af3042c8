"""How a task changes a RayJob's record, and whether that calls for a new attempt."""

from __future__ import annotations

import dataclasses

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._engine.context import Context
from ..._engine.objects.others import plan_others
from ..._engine.operation import Operation, started
from ..._engine.proposal import Proposal
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..raycluster.steps.apply import random_suffix
from . import rules
from .counts import recounted_groups
from .observe import JobObserver, JobView
from .status import describe_run


@dataclasses.dataclass(frozen=True)
class JobChange:
    change: OwnerChange
    #: The digest of the task's working_dir.
    package: str = ""
    #: None where the option is not given.
    artifacts: tuple[str, ...] | None = None
    rerun: bool = False
    allow_restart: bool = False
    #: None where the task has not read the code.
    code_has_credentials: bool | None = None
    #: Those of the options in `Recovery` that were given.
    recovery: Json = dataclasses.field(default_factory=dict)

    def apply(self, job: JobRecord, suffix: str, now: float) -> JobRecord:
        """`suffix` names the attempt, if there is a new one."""
        edited = self.change.apply(job, stays_suspended=False)
        edited = edited if job.uid else edited.with_state(code_in_secret=True)
        edited = edited.with_state(recovery={**edited.state.recovery, **self.recovery})
        if self.package or self.change.document:
            edited = edited.with_state(package=self.package)
        if self.code_has_credentials is not None or not edited.state.package:
            edited = edited.with_state(code_has_credentials=bool(self.code_has_credentials))
        if self.artifacts is not None or (self.change.document and not edited.spec.get("suspend")):
            edited = self.with_artifacts(edited)
        if self.rerun or not job.state.identity or rules.changed_inputs(job, edited):
            # What the last attempt left is dealt with before the new one starts, by this run or the next.
            last = {"status": job.status, "attempt": job.state.attempt, "submitted_to": job.state.submitted_to}
            left = job.state.previous or (last if job.uid else {})
            identity = rules.identity(edited.spec, edited.state.package)
            edited = dataclasses.replace(edited, status={}).with_state(
                identity=identity, previous=left, restarts=job.state.restarts + bool(job.uid)
            )
            edited = rules.new_attempt(edited, suffix, now).with_state(attempts=(), earlier_attempts=0)
        elif rules.phase(job) in (rules.INITIALIZING, rules.RUNNING) and rules.has_own_cluster(job):
            groups = recounted_groups(job.cluster_fields(), edited.cluster_fields())
            edited = edited.with_state(recounted=tuple(sorted({*job.state.recounted, *groups})))
        return edited.with_status(observedGeneration=edited.generation)

    def with_artifacts(self, job: JobRecord) -> JobRecord:
        patterns = self.artifacts or ()
        return job if patterns == job.state.artifacts else job.with_state(artifacts=patterns, fetched=False, receipt="")


def propose_job(context: Context, name: str, edit: JobChange, timeout: float) -> Proposal[JobRecord]:
    client, change = context.client, edit.change
    live = read_record(client, JobRecord, name)
    if not live and (not change.document or change.state == "stopped"):
        raise RayOpsError(
            f"There is no RayJob {name} in namespace {client.namespace}. Check the name, or give a manifest, or "
            "cluster and entrypoint."
        )
    job = live or JobRecord(change.document or {})
    if change.state == "stopped":
        job = _asked_to_stop(edit.with_artifacts(job) if edit.artifacts else job)
    else:
        job = edit.apply(job, random_suffix(), client.now())
        if live and not (edit.rerun or edit.allow_restart or job.spec.get("suspend")):
            _refuse_to_end(context, live, rules.changed_inputs(live, job))
        job = job if rules.is_finished(job) else job.with_keeper_options(context.default_keeper(context, job))
        if live and _gives_up_artifacts(live, job):
            context.notes.append(f"The artifacts of job {live.status['jobId']} were never fetched, and are given up.")
    proposal = Proposal(live, job, plan_others(client, change.others))
    if rules.is_finished(job) or not (proposal.is_an_edit or rules.awaits_a_run(job)):
        return proposal
    job = job.with_status(message=None) if rules.phase(job) == rules.INITIALIZING else job
    return dataclasses.replace(proposal, target=started(job, Operation(timeout=timeout), client.now()))


def _asked_to_stop(job: JobRecord) -> JobRecord:
    """Stored with the edit, which fails the write of a run that is about to submit the job."""
    is_ending = job.state.stopping and rules.phase(job) in (rules.INITIALIZING, rules.RUNNING)
    return job if rules.is_finished(job) or is_ending else job.with_state(stopping={"reason": "", "message": ""})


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
