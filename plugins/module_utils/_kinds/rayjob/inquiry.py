"""Gathers what explains a failed attempt, before anything is retried or cleaned up."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.terminal import without_colours
from ..._common.words import end_of, start_of
from ..._engine.context import Wait
from ..._engine.step import Step, Store
from ..._ray.failed_work import RAISED, FailedWork, list_failed_work
from ..._ray.listing import understood
from ..._ray.memory_kills import without_statistics
from ..._store.incidents import merged
from ..._store.kuberay import KubeRayCluster
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import write_record
from ..raycluster.incidents.memory import with_kills
from ..raycluster.incidents.roll_call import with_roster_since
from ..raycluster.incidents.witness import announce
from ..raycluster.observe.snapshot import Snapshot
from ..raycluster.plan.head import with_lost_head
from . import rules
from .cause import nodes_to_suspect
from .log import WITHHELD
from .observe import JobObserver, JobView, read_job_cluster
from .status import as_ray_has_it

if TYPE_CHECKING:
    from .kind import JobKind

_MOST_KINDS_OF_WORK, _ERROR_CHARACTERS = 5, 800


def store_outcome(job: JobRecord, view: JobView, now: float) -> Generator[Step, None, JobRecord]:
    """Returns the job as Ray has it. Only a preview goes on after a failure that has yet to be looked into."""
    seen = as_ray_has_it(job, view, now)
    if seen.status.get("cause") != job.status.get("cause") and seen.status["reason"] == "AppFailed" and view.cluster:
        yield Inquire(job, view, view.cluster)
    yield Store(seen := rules.concluded(seen))
    return seen


@dataclass(frozen=True)
class Inquire(Step):
    """What cannot be found out holds nothing up."""

    job: JobRecord
    view: JobView
    cluster: ClusterRecord

    def apply(self, kind: JobKind) -> Wait:
        kind.lock()
        view = self.view
        with contextlib.suppress(RayOpsError):
            view = view._replace(failed_work=self._failed_work(kind.observer))
        with contextlib.suppress(RayOpsError):
            view = self._with_incidents(kind, view)
        job = rules.concluded(as_ray_has_it(self.job, view, kind.client.now()))
        kind.store(job.with_state(failed_work=_kept(view.failed_work, quotes=view.log != WITHHELD)))
        announce(kind.client, kind.record, [one for one in view.incidents if one in job.state.incidents])
        return Wait()

    def _failed_work(self, observer: JobObserver) -> list[FailedWork]:
        driver = (self.view.report or {}).get("job_id")
        if not driver:
            return []
        found = understood(lambda: list_failed_work(observer.jobs(self.cluster).dashboard.get_json, driver))
        errors = {error: observer.hidden(self.job, without_colours(error)) for error in {one.error for one in found}}
        return [one._replace(name=observer.hidden(self.job, one.name), error=errors[one.error]) for one in found]

    def _with_incidents(self, kind: JobKind, view: JobView) -> JobView:
        client, cache = kind.client, kind.context.pods(self.cluster.name)
        cache.refresh()
        cluster = read_job_cluster(kind.context, self.job)
        if not cluster or cluster.deleting:
            return view
        pods = with_lost_head(client, cluster, cache.pods.values())
        snapshot = Snapshot.of(with_roster_since(self.cluster, cluster), pods, {}, client.now())
        suspects = nodes_to_suspect(view.report, view.log.text, view.failed_work) if view.report else {}
        incidents, kills = kind.observer.witness.inquire(snapshot, suspects)
        if kills and not isinstance(cluster, KubeRayCluster):
            # Or the next job there whose process dies would be taken for another such kill.
            noted = with_kills(cluster, pods, kills).with_state(incidents=merged(cluster.state.incidents, incidents))
            with contextlib.suppress(RayOpsError):
                write_record(kind.lock(), noted)
        known = {incident["id"] for incident in self.job.state.incidents}
        return view._replace(cluster=cluster, incidents=[one for one in incidents if one["id"] not in known])


def _kept(failed: Sequence[FailedWork], *, quotes: bool) -> tuple[Json, ...]:
    """The latest of each name and type of error. An exception's own words come last, and Ray's first."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for work in failed:
        alike.setdefault((work.kind, start_of(work.name, 200), work.error_type), []).append(
            work.error if quotes else ""
        )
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
