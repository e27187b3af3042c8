"""What follows a failed attempt: a recovery, a retry, or the end."""

from __future__ import annotations

from typing import NamedTuple

from ..._store import incidents
from ..._store.rayjob import JobRecord

# Causes, beside an incident's reasons.
HEAD_LOST, CLUSTER_GONE = "HeadLost", "ClusterGone"
#: Running out of memory is the program's own doing, and would happen again.
LOST_INFRASTRUCTURE = frozenset(
    {
        HEAD_LOST,
        CLUSTER_GONE,
        incidents.EVICTED,
        incidents.PREEMPTED,
        incidents.NODE_LOST,
        incidents.DELETED,
        incidents.CRASHED,
    }
)


class Recovery(NamedTuple):
    """The options of these names."""

    max_recoveries: int = 0
    retry_in_place: bool = False
    fail_on_exit_codes: tuple[int, ...] = ()

    @classmethod
    def of(cls, job: JobRecord) -> Recovery:
        return cls(**{name: value for name, value in job.state.recovery.items() if name in cls._fields})


def recovers(job: JobRecord, cause: str) -> bool:
    return cause in LOST_INFRASTRUCTURE and job.status.get("recoveries", 0) < Recovery.of(job).max_recoveries


def retries(job: JobRecord, cause: str) -> bool:
    """Under backoffLimit, which also has to do for lost infrastructure where that has no budget of its own."""
    if cause in LOST_INFRASTRUCTURE and Recovery.of(job).max_recoveries:
        return False
    if cause not in LOST_INFRASTRUCTURE and has_final_exit_code(job):
        return False
    return bool(job.status.get("failed", 0) < job.spec.get("backoffLimit", 0))


def has_final_exit_code(job: JobRecord) -> bool:
    return exit_code_of(job) in Recovery.of(job).fail_on_exit_codes


def exit_code_of(job: JobRecord) -> int | None:
    """As a shell gives it. Ray has minus the signal for a driver that was killed."""
    code: int | None = job.status.get("exitCode")
    return 128 - code if code and code < 0 else code


def may_try_again(job: JobRecord) -> bool:
    return bool(job.spec.get("backoffLimit") or Recovery.of(job).max_recoveries)
