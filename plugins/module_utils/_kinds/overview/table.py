"""The rows of an overview, as lines for a person."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..._common.objects import Json
from ..._common.terminal import printable
from ..._common.words import plural, start_of
from ..._store.incidents import describe_incident

_HEADINGS = ("HOST", "NAMESPACE", "KIND", "NAME", "STATE", "AGE", "LAST RESULT", "NEXT RUN", "CPU-H", "GPU-H")
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))


def table_lines(rows_by_host: Mapping[str, Sequence[Json]], *, with_history: bool) -> list[str]:
    rows = [(host, row) for host, of_host in rows_by_host.items() for row in of_host]
    if not rows:
        return ["There is no Ray cluster, job, service or cron job here."]
    first = 0 if len(rows_by_host) > 1 else 1
    cells = [line[first:] for line in (_HEADINGS, *((host, *_cells(row)) for host, row in rows))]
    widths = [max(map(len, column)) for column in zip(*cells)]
    headings, *lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
    below = ([f"    {_one_line(text)}" for text in _remarks(row, with_history=with_history)] for _, row in rows)
    return [headings, *(text for line, remarks in zip(lines, below) for text in (line, *remarks))]


def _cells(row: Json) -> tuple[str, ...]:
    last, seconds = row["last_result"], row["age_seconds"]
    age = next((f"{seconds // size}{unit}" for size, unit in _UNITS if seconds >= 2 * size), f"{seconds}s")
    hours = (f"{row[key]:.2f}" for key in ("cpu_hours", "gpu_hours"))
    result = _outcome(last) if last else "-"
    return (row["namespace"], row["kind"], row["name"], row["state"], age, result, row["next_run"] or "-", *hours)


def _remarks(row: Json, *, with_history: bool) -> Iterator[str]:
    last, incidents = row["last_result"], row["incidents"]
    if row["message"] and row["state"] != "Suspended":
        yield row["message"]
    for result in row["history"] if with_history else [last] if last and last["cause"] else ():
        yield f"{result['time']} {result['of']}: {_outcome(result)}{result['message'] and ': '}{result['message']}"
    for incident in incidents if with_history else incidents[-1:]:
        more = f" (the last of {plural(len(incidents), 'incident')})" * (len(incidents) > 1 and not with_history)
        yield f"{incident['time']}{more}: {describe_incident(incident)}"


def _outcome(result: Json) -> str:
    return f"{result['outcome']} ({result['cause']})" if result["cause"] else str(result["outcome"])


def _one_line(text: str) -> str:
    return start_of(printable(text).strip().partition("\n")[0], 300)
