"""What the jobs on a cluster need before the keeper suspends it, whether or not they have the keeper themselves."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._common.errors import RayOpsError
from ..._engine.context import Context
from ..._engine.driver import run_pass
from ..._engine.step import Step
from ..._store.raycluster import ClusterRecord
from ..._store.records import list_jobs
from ..owner.kind import Terms
from . import rules
from .inquiry import store_outcome
from .kind import JobKind


class _Outcome(JobKind):
    """It only stores how the job has ended."""

    def plan_whole(self) -> Iterator[Step]:
        job = self.record
        if not (job.deleting or job.state.previous):
            yield from store_outcome(job, self.observer.view(job), self.client.now())


def need_of_jobs(context: Context, cluster: ClusterRecord, job_ids: Collection[str]) -> str:
    """Stores their outcomes and logs. Returns what still keeps the cluster up, if anything."""
    for job in list_jobs(context.client):
        if job.selected_cluster != cluster.name or job.deleting:
            continue
        if rules.may_have_started(job):
            kind = _Outcome(context, job, Terms())
            try:
                run_pass(kind)
            except RayOpsError as error:
                if error.patience and error.is_interruption:
                    raise
                return f"RayJob {job.name}, whose outcome cannot be stored. Run its task. {error}"
            job = kind.record  # noqa: PLW2901
        is_here = job.status.get("jobId") in job_ids
        if rules.may_have_started(job) or (is_here and rules.awaits_log(job)):
            return f"RayJob {job.name}, whose outcome or log is not stored yet. Run its task."
        if is_here and rules.is_finished(job) and rules.awaits_fetch(job):
            return f"the artifacts of RayJob {job.name}. Run its task with artifacts_dest, or remove that job."
    return ""
