"""What has come of a record of any kind: its revisions, its attempts or its jobs, each with an outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._common.objects import Json
from ..._engine.operation import FAILED, operations_of
from ..._store.history import stored_history
from ..._store.rayjob import JobRecord
from ..owner.family import Family
from ..raycronjob.results import results_of
from ..rayjob.attempts import RUNNING, attempts_of


class Result(NamedTuple):
    #: Such as "revision 3", "attempt 2" or a job's name.
    of: str
    #: When it ended, or else began.
    time: str
    outcome: str
    cause: str = ""
    message: str = ""


def past_of(family: Family) -> list[Result]:
    """Oldest first."""
    return _PASTS.get(family.record.KIND, _revisions)(family)


def last_result(past: Sequence[Result]) -> Result | None:
    return next((result for result in reversed(past) if result.outcome != RUNNING), None)


def failure_of(family: Family) -> str:
    """Of its last change, if that has failed."""
    return next((one.message for one in operations_of(family.record).values() if one.phase == FAILED), "")


def _revisions(family: Family) -> list[Result]:
    past = [
        Result(f"revision {entry['revision']}", entry["time"] or "", entry["outcome"], message=entry["cause"])
        for entry in stored_history(family.record)
    ]
    if failure := failure_of(family):
        # A scale makes no revision.
        last = past.pop() if past[-1].outcome == FAILED else Result("the last change", past[-1].time, FAILED)
        past.append(last._replace(cause="ChangeFailed", message=failure))
    return past


def _attempts(family: Any) -> list[Result]:
    return [_result(f"attempt {one['attempt']}", one) for one in attempts_of(family.record, ())]


def _jobs(family: Any) -> list[Result]:
    jobs = [child.record for child in family.children if isinstance(child.record, JobRecord)]
    return [_result(one["job"], one) for one in results_of(family.record, jobs)]


def _result(of: str, ended: Json) -> Result:
    return Result(of, ended["ended"] or ended["started"], ended["outcome"], ended["cause"], ended["message"])


_PASTS: dict[str, Callable[[Family], list[Result]]] = {"RayJob": _attempts, "RayCronJob": _jobs}
