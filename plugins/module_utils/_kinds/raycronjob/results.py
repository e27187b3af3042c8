"""How a cron job's jobs have ended, which it remembers for longer than it keeps them."""

from __future__ import annotations

from collections.abc import Iterable

from ..._common.objects import Json
from ..._common.words import start_of
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import JobRecord
from ..owner.family import Family, with_legacy
from ..rayjob import rules
from ..rayjob.attempts import RUNNING, current_attempt

_KEPT = 20


def results_of(cron: CronRecord, jobs: Iterable[JobRecord]) -> list[Json]:
    """Oldest first, with those of the jobs that it still has."""
    by_job = {result["job"]: result for result in (*cron.state.results, *map(_result, jobs))}
    return sorted(by_job.values(), key=lambda result: (len(result["job"]), result["job"]))


def with_results(cron: CronRecord, jobs: Iterable[JobRecord], gone: Iterable[JobRecord]) -> CronRecord:
    """To be stored before any of `jobs` is removed. A job's hours are known only once it has `gone`."""
    for job in gone:
        if all(entry["uid"] != job.uid for entry in cron.state.former):
            cron = with_legacy(cron, job, Family(job).held({}, 0))
    ended = [job for job in jobs if rules.is_finished(job) or job.deleting]
    return cron.with_state(results=tuple(results_of(cron, ended)[-_KEPT:]))


def _result(job: JobRecord) -> Json:
    last = current_attempt(job)
    is_pending = rules.phase(job) == rules.RETRYING or last["outcome"] == RUNNING
    return {
        "job": job.name,
        **{key: last[key] for key in ("attempt", "started", "ended", "cause")},
        "outcome": ("stopped" if job.deleting else RUNNING) if is_pending else last["outcome"],
        "message": start_of(last["message"], 300),
    }
