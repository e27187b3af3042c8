"""A job's attempts, told in lines for a person."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._common.objects import Json
from ..._common.terminal import printable
from ..._ray.memory_kills import without_statistics
from ..._store.incidents import describe_incident
from ..._store.rayjob import JobRecord
from .attempts import stable_id


def tell_story(job: JobRecord, attempts: Sequence[Json], log: str) -> list[str]:
    """`log` is the last attempt's, of which more is kept."""
    lines, told = [f"RayJob {job.name}: {job.standing}. Its RAYOPS_JOB_ID is {stable_id(job)}."], 0
    for attempt in attempts:
        if attempt["attempt"] > told + 1:
            lines += ["", f"The record had no room for the attempts between {told} and {attempt['attempt']}."]
        told = attempt["attempt"]
        lines += ["", *_of_attempt(attempt, log if attempt is attempts[-1] else attempt["log"])]
    return lines


def _of_attempt(attempt: Json, log: str) -> Iterator[str]:
    until = f" to {attempt['ended']}" if attempt["ended"] else ""
    outcome = attempt["outcome"] + (f" ({attempt['cause']})" if attempt["cause"] else "")
    where = f"on RayCluster {attempt['cluster']} from {attempt['started']}{until}"
    yield f"Attempt {attempt['attempt']}, {where}: {outcome}"
    yield from _indented(attempt["message"], 1)
    for incident in attempt["incidents"]:
        yield from _indented(f"Incident at {incident['time']}: {describe_incident(incident)}", 1)
        yield from _indented(incident["log"], 2)
    for work in attempt["failed_work"]:
        times = f", {work['count']} times" if work["count"] > 1 else ""
        yield from _indented(f"Failed {work['kind']} {work['name']} ({work['error_type']}{times})", 1)
        yield from _indented(work["error"], 2)
    if log.strip():
        yield "  End of its log:"
        yield from _indented(without_statistics(log), 2)


def _indented(text: str, depth: int) -> Iterator[str]:
    lines = text.rstrip().split("\n") if text.strip() else ()
    return ("  " * depth + printable(line.rstrip().rpartition("\r")[2]) for line in lines)
