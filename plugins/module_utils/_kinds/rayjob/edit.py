"""How a task changes a RayJob's record, and whether that calls for a new attempt."""

from __future__ import annotations

import dataclasses

from ..._store.rayjob import JobRecord
from ..owner.edit import OwnerChange
from . import rules
from .counts import recounted_groups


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

    def apply(self, job: JobRecord, suffix: str, now: float) -> JobRecord:
        """`suffix` names the attempt, if there is a new one."""
        edited = self.change.apply(job, stays_suspended=False)
        edited = edited if job.uid else edited.with_state(code_in_secret=True)
        if self.package or self.change.document:
            edited = edited.with_state(package=self.package)
        if self.code_has_credentials is not None or not edited.state.package:
            edited = edited.with_state(code_has_credentials=bool(self.code_has_credentials))
        if self.artifacts is not None or (self.change.document and not edited.spec.get("suspend")):
            edited = self.with_artifacts(edited)
        if self.rerun or not job.state.identity or rules.changed_inputs(job, edited):
            # What the last attempt left is dealt with before the new one starts, by this run or the next.
            left = job.state.previous or ({"status": job.status, "attempt": job.state.attempt} if job.uid else {})
            identity = rules.identity(edited.spec, edited.state.package)
            edited = dataclasses.replace(edited, status={}).with_state(
                identity=identity, previous=left, restarts=job.state.restarts + bool(job.uid)
            )
            edited = rules.new_attempt(edited, suffix, now)
        elif rules.phase(job) in (rules.INITIALIZING, rules.RUNNING) and rules.has_own_cluster(job):
            groups = recounted_groups(job.cluster_fields(), edited.cluster_fields())
            edited = edited.with_state(recounted=tuple(sorted({*job.state.recounted, *groups})))
        return edited.with_status(observedGeneration=edited.generation)

    def with_artifacts(self, job: JobRecord) -> JobRecord:
        patterns = self.artifacts or ()
        return job if patterns == job.state.artifacts else job.with_state(artifacts=patterns, fetched=False, receipt="")
