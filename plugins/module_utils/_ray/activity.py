"""What keeps a cluster busy. This is the one definition of idle."""

from __future__ import annotations

from collections.abc import Iterable

from .._common.objects import Json
from .jobs import ENDED
from .listing import Fetch
from .nodes import Activity
from .work import read_work


def read_activity(fetch: Fetch) -> Activity:
    jobs = tuple(fetch("/api/jobs/"))
    return Activity(tuple(running_jobs(jobs) or _other_work(fetch)), jobs)


def running_jobs(jobs: Iterable[Json]) -> list[str]:
    return sorted(f"job {job.get('submission_id') or job['job_id']}" for job in jobs if job["status"] not in ENDED)


def _other_work(fetch: Fetch) -> list[str]:
    work = read_work(fetch)
    found = sorted({title for load in work.by_node.values() for title in (*load.tasks, *load.holders)})
    # An application that has scaled to zero has no replica. Only Serve knows of it.
    applications = fetch("/api/serve/applications/")["applications"] if work.has_serve else ()
    unlisted = ["more than Ray can list"] if work.may_hide_holders else []
    return [*found, *(f"Serve application {name}" for name in sorted(applications)), *unlisted]
