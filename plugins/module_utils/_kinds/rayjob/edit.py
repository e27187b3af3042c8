"""How a task changes a RayJob's record, and whether that calls for a new attempt."""

from __future__ import annotations

import dataclasses

from ..._store.rayjob import JobRecord
from ..owner.edit import OwnerChange
from . import rules


def edit_job(job: JobRecord, change: OwnerChange, package: str, suffix: str, now: float, *, rerun: bool) -> JobRecord:
    """`package` is the digest of the task's working_dir, and `suffix` names the attempt if there is a new one."""
    edited = change.apply(job, stays_suspended=False)
    if package or change.document:
        edited = edited.with_state(package=package)
    identity = rules.identity(edited.spec, edited.state.package)
    if rerun or identity != job.state.identity:
        # What the last attempt left is dealt with before the new one starts, by this run or the next.
        left = job.state.previous or ({"status": job.status, "attempt": job.state.attempt} if job.uid else {})
        edited = dataclasses.replace(edited, status={}).with_state(
            identity=identity, previous=left, restarts=job.state.restarts + bool(job.uid)
        )
        edited = rules.new_attempt(edited, suffix, now)
    return edited.with_status(observedGeneration=edited.generation)
