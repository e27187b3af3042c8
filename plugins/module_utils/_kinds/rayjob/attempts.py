"""A job's attempts. The record's status and log are the current one's, and its state keeps the earlier ones."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ..._common.clock import parse_time, timestamp
from ..._common.objects import Json
from ..._common.words import end_of
from ..._ray.memory_kills import without_statistics
from ..._store.encoding import compact
from ..._store.rayjob import JobRecord

RUNNING, FAILED, INTERRUPTED = "running", "failed", "interrupted"
_OUTCOMES = {"Succeeded": "succeeded", "Stopped": "stopped", "Suspended": INTERRUPTED}
#: Of an earlier attempt's log, and of all that is kept of the earlier attempts.
LOG_CHARACTERS, MOST_BYTES = 6000, 64 * 1024
#: A Pod that is only found to be missing has the time of that, which may be a little after the job's end.
NOTICE_SECONDS = 15


def stable_id(job: JobRecord) -> str:
    """The same for all attempts, until a task starts the job anew."""
    return f"{job.name}-{hashlib.sha256(f'{job.uid}/{job.state.restarts}'.encode()).hexdigest()[:8]}"


def number_of(job: JobRecord) -> int:
    return job.state.earlier_attempts + 1


def current_attempt(job: JobRecord) -> Json:
    status = job.status
    has_failed = job.own_standing() == "Failed" or bool(
        status.get("cause") or (status.get("endTime") and status.get("reason"))
    )
    return {
        "attempt": number_of(job),
        "submission_id": status.get("jobId", ""),
        "cluster": status.get("rayClusterName", ""),
        "started": status.get("startTime", ""),
        "ended": status.get("endTime"),
        "outcome": FAILED if has_failed else _OUTCOMES.get(job.own_standing(), RUNNING),
        "cause": status.get("cause") or status.get("reason", "ClusterFailed") if has_failed else "",
        "message": status.get("message", ""),
        "exit_code": status.get("exitCode"),
        "failed_work": list(job.state.failed_work),
        "log": _end_of_log(job.logs),
    }


def with_attempt_kept(job: JobRecord, now: float) -> JobRecord:
    """Before the next one takes its place. One that never got as far as Ray, and has not failed, does not count."""
    if not (job.state.submitted_to or job.status.get("endTime") or job.status.get("jobStatus")):
        return job
    last = current_attempt(job)
    outcome = INTERRUPTED if last["outcome"] == RUNNING else last["outcome"]
    kept = [*job.state.attempts, {**last, "outcome": outcome, "ended": last["ended"] or timestamp(now)}]
    while len(compact(kept)) > MOST_BYTES:
        # The first failure often explains the others.
        del kept[1 if len(kept) > 2 else 0]
    return job.with_state(attempts=tuple(kept), earlier_attempts=number_of(job))


def attempts_of(job: JobRecord, incidents: Sequence[Json]) -> list[Json]:
    """Oldest first, each with those of the incidents that fell in its time."""
    attempts = [{**one, "incidents": []} for one in (*job.state.attempts, current_attempt(job))]
    for incident in incidents:
        earliest_end = timestamp(parse_time(incident["time"]) - NOTICE_SECONDS)
        there = [
            one
            for one in attempts
            if one["cluster"] == incident["cluster"] and (one["ended"] or earliest_end) >= earliest_end
        ]
        # Times are whole seconds, and an attempt in place may start in the second in which the last one failed.
        begun = [one for one in there if one["started"] < incident["time"]]
        for attempt in begun[-1:] or [one for one in there[:1] if one["started"] == incident["time"]]:
            attempt["incidents"].append(incident)
    return attempts


def _end_of_log(log: str) -> str:
    """As JSON, a character of a progress bar or of Chinese takes six bytes."""
    end = end_of(without_statistics(log), LOG_CHARACTERS)
    while len(compact(end)) > 1.5 * LOG_CHARACTERS:
        end = end_of(end, len(end) * 3 // 4)
    return end
