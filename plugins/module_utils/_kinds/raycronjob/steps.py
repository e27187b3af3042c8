"""The steps by which a cron job writes its jobs' records. The driver runs their passes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..._common.clock import timestamp
from ..._common.errors import RayOpsError
from ..._engine.context import Wait
from ..._engine.driver import describe
from ..._engine.kind import Errand
from ..._engine.objects.live import write_objects
from ..._engine.step import Preview, Step, SyncObjects
from ..._kube.lease import DURATION, LeaseBusy
from ..._store.code import read_code, render_code
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record, write_record
from ..owner.kind import OwnerKind
from ..rayjob.kind import JobKind

Cron = OwnerKind[CronRecord]
#: For the cron job's Lease to lapse, and then the job's.
_LEASES_SECONDS = 3 * DURATION


@dataclass(frozen=True)
class StartJob(Step):
    """Stores the job's record and its code. It may be repeated."""

    job: JobRecord

    def apply(self, kind: Cron) -> None:
        writer, cron = kind.lock(), kind.record
        live = read_record(kind.client, JobRecord, self.job.name)
        if live and not cron.owns(live.metadata):
            raise RayOpsError(f"RayCronJob {cron.name} needs the name of RayJob {self.job.name}. Remove that job.")
        if live and live.state.package != self.job.state.package:
            # The code has been changed since the first try, whose job has never run.
            live = write_record(writer, dataclasses.replace(self.job, metadata=live.metadata, withheld=live.withheld))
        code = read_code(kind.client, cron) if self.job.state.package else b""
        job = live or write_record(writer, self.job)
        if code:
            changes = SyncObjects([render_code(job, code)]).changes(Errand(kind.context, job, ()))
            write_objects(writer, changes, kind.context.log)
        kind.context.log.add("create", job.KIND, "scheduled", job.name)


@dataclass(frozen=True)
class SkipTick(Step):
    tick: int
    running: str

    def apply(self, kind: Cron) -> None:
        kind.lock()
        kind.context.log.add("skip", "Tick", f"RayJob {self.running} still runs", timestamp(self.tick))


@dataclass(frozen=True)
class MarkForRemoval(Step):
    job: JobRecord

    def describe(self, kind: Cron, preview: Preview) -> None:
        if job := read_record(kind.client, JobRecord, self.job.name):
            describe(JobKind(kind.context, job.with_state(deleting=True), kind.terms), preview)

    def apply(self, kind: Cron) -> None:
        if not self.job.deleting:
            writer, job = kind.lock(), read_record(kind.client, JobRecord, self.job.name)
            if job and job.uid == self.job.uid:
                write_record(writer, job.with_state(deleting=True))


@dataclass(frozen=True)
class RunJobs(Step):
    """Ends the pass if the driver has yet to look at one of them."""

    jobs: Sequence[JobRecord]

    def apply(self, kind: Cron) -> Wait | None:
        is_new = any(job.uid not in kind.children for job in self.jobs)
        for job in self.jobs:
            kind.child(job.uid, partial(JobKind, kind.context, job, kind.terms))
        return Wait() if is_new else None


@dataclass(frozen=True)
class AwaitLeases(Step):
    """A job whose Lease is another's has had no pass. That driver may have died, and left its record out of date."""

    tick: int
    jobs: Sequence[JobRecord]

    def apply(self, kind: Cron) -> Wait | None:
        is_busy = any(isinstance(kind.children[job.uid].error, LeaseBusy) for job in self.jobs)
        return Wait(1.0) if is_busy and kind.lasted(f"tick {self.tick}") < _LEASES_SECONDS else None


@dataclass(frozen=True)
class AwaitJobs(Step):
    """Each has had its pass, so one that waits or fails has held up no other."""

    jobs: Sequence[JobRecord]
    #: Until the next tick. With none, it waits until the jobs have gone.
    seconds: float | None = None

    def apply(self, kind: Cron) -> Wait | None:
        children = [kind.children[job.uid] for job in self.jobs]
        errors = [child.error for child in children if child.error]
        # A task may be waiting for a job, and have its Lease for hours.
        for error in (one for one in errors if self.seconds is None or not isinstance(one, LeaseBusy)):
            raise error
        waits = [Wait(1.0) if child.error else child.wait for child in children]
        if self.seconds is None:
            return min((wait or Wait(0.2) for wait in waits), default=None)
        later = [Wait(child.kind.later) for child in children if child.kind.later is not None]
        return min([Wait(self.seconds), *filter(None, waits), *later])
