"""Gathers what explains a failed attempt, before anything is retried or cleaned up."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.terminal import without_colours
from ..._common.words import end_of, start_of
from ..._engine import operation
from ..._engine.context import Wait
from ..._engine.step import Step, Store
from ..._ray.failed_work import RAISED, FailedWork, list_failed_work
from ..._ray.listing import understood
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..raycluster.incidents.witness import announce
from . import rules
from .failure import without_statistics
from .log import WITHHELD
from .observe import JobObserver, JobView
from .status import as_ray_has_it

_MOST_KINDS_OF_WORK, _ERROR_CHARACTERS = 5, 800


def store_outcome(job: JobRecord, view: JobView, now: float) -> Generator[Step, None, JobRecord]:
    """Returns the job as Ray has it. Only a preview goes on after a failure that has yet to be looked into."""
    seen = _concluded(job, view, now)
    if seen.status.get("cause") != job.status.get("cause") and seen.status["reason"] == "AppFailed" and view.cluster:
        yield Inquire(job, view, view.cluster)
    yield Store(seen)
    return seen


@dataclass(frozen=True)
class Inquire(Step):
    """What cannot be found out holds nothing up."""

    job: JobRecord
    view: JobView
    cluster: ClusterRecord

    def apply(self, kind: Any) -> Wait:
        """`kind` has the job's observer."""
        kind.lock()
        view, observer = self.view, kind.observer
        with contextlib.suppress(RayOpsError):
            view = view._replace(failed_work=self._failed_work(observer))
        with contextlib.suppress(RayOpsError):
            was_killed = view.report and view.report.get("driver_exit_code") in (None, -9, 137)
            suspect = view.report.get("driver_node_id") if view.report and was_killed else ""
            cluster, incidents = observer.unnoted_incidents(self.cluster, suspect or "")
            view = view._replace(cluster=cluster, incidents=incidents)
        job = _concluded(self.job, view, kind.client.now())
        kind.store(job.with_state(failed_work=_kept(view.failed_work, quotes=view.log != WITHHELD)))
        news = [one for one in view.incidents if one in job.state.incidents and one not in self.job.state.incidents]
        announce(kind.client, kind.record, news)
        return Wait()

    def _failed_work(self, observer: JobObserver) -> list[FailedWork]:
        driver = (self.view.report or {}).get("job_id")
        if not driver:
            return []
        found = understood(lambda: list_failed_work(observer.jobs(self.cluster).dashboard.get_json, driver))
        errors = {error: observer.hidden(self.job, without_colours(error)) for error in {one.error for one in found}}
        return [one._replace(name=observer.hidden(self.job, one.name), error=errors[one.error]) for one in found]


def _concluded(job: JobRecord, view: JobView, now: float) -> JobRecord:
    job = as_ray_has_it(job, view, now)
    return operation.done(job) if rules.is_finished(job) else job


def _kept(failed: Sequence[FailedWork], *, quotes: bool) -> tuple[Json, ...]:
    """The latest of each name and type of error. An exception's own words come last, and Ray's first."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for work in failed:
        alike.setdefault((work.kind, start_of(work.name, 200), work.error_type), []).append(work.error * quotes)
    return tuple(
        {
            "kind": kind,
            "name": name,
            "count": len(errors),
            "error_type": error_type,
            "error": (end_of if error_type == RAISED else start_of)(without_statistics(errors[0]), _ERROR_CHARACTERS),
        }
        for (kind, name, error_type), errors in list(alike.items())[:_MOST_KINDS_OF_WORK]
    )
