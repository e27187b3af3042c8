"""A job's tasks that have failed, and its actors that have died other than by its own wish."""

from __future__ import annotations

from typing import NamedTuple

from .._common.objects import Json
from .listing import Fetch, rows_where

RAISED = "TASK_EXECUTION_EXCEPTION"
_MOST_ROWS = 200
#: What is left unfinished when a driver exits fails too, which says nothing.
_DRIVER_HAS_GONE = (
    "driver exits",
    "Job finishes",
    "job has finished",
    "receives a SIGTERM",
    "owner has died",
    "owner has exited",
)
_UNASKED_DEATHS = ("WORKER_DIED", "NODE_DIED")


class FailedWork(NamedTuple):
    #: task or actor.
    kind: str
    name: str
    #: Ray's name for it, such as WORKER_DIED.
    error_type: str
    error: str
    #: 0 for an actor, of which Ray does not say.
    ended: float = 0.0
    node: str = ""


def list_failed_work(fetch: Fetch, job_id: str) -> list[FailedWork]:
    """`job_id` is the driver's. The latest come first."""
    tasks = map(_task, rows_where(fetch, "tasks", _MOST_ROWS, state="FAILED", job_id=job_id))
    actors = filter(None, map(_actor, rows_where(fetch, "actors", _MOST_ROWS, state="DEAD", job_id=job_id)))
    telling = [one for one in (*tasks, *actors) if one.error_type == RAISED or not _ends_with_its_driver(one)]
    return sorted(telling, key=lambda one: -one.ended)


def _ends_with_its_driver(work: FailedWork) -> bool:
    return work.error_type == "TASK_CANCELLED" or any(words in work.error for words in _DRIVER_HAS_GONE)


def _task(row: Json) -> FailedWork:
    error = (row.get("error_message") or "").removeprefix("User exception:\n")
    ended = (row.get("end_time_ms") or 0) / 1000
    return FailedWork("task", row["name"], row.get("error_type") or "", error, ended, row.get("node_id") or "")


def _actor(row: Json) -> FailedWork | None:
    ((cause, details),) = (row.get("death_cause") or {"actor_died_error_context": {}}).items()
    if cause == "creation_task_failure_context":
        return FailedWork("actor", row["class_name"], RAISED, details.get("formatted_exception_string", ""))
    error_type = details.get("reason", "") if cause == "actor_died_error_context" else cause[: -len("_context")].upper()
    error = details.get("error_message", "")
    is_asked = cause == "actor_died_error_context" and (error_type not in _UNASKED_DEATHS or "INTENDED_" in error)
    return None if is_asked else FailedWork("actor", row["class_name"], error_type, error)
