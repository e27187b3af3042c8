"""Finds the cause of a job's failure in what Ray says and in the log, and words it once."""

from __future__ import annotations

import re

from ..._common.words import end_of, start_of
from ..._store.rayjob import JobRecord

_MESSAGE_CHARACTERS = 2000
_LAST_LINES, _LINES_AROUND_AN_ERROR = 10, 4
#: Ray's report of a kill by its memory monitor: a sentence, and then a page of statistics and advice.
_MEMORY_KILL = "killed due to the node running low on memory"
_STATISTICS = re.compile(rf"(?<={_MEMORY_KILL}\.)(?:.*\n){{1,200}}?Refer to the documentation on how to address .*")
_MEMORY_USED = re.compile(r"was ([\d.]+)GB(?: used)? / ([\d.]+)GB")
_LARGEST_PROCESS = re.compile(r"MEM\(GB\)\tCOMMAND\n\d+\t([\d.]+)\t(.{1,80})")
_OUT_OF_MEMORY = "running low on memory"
_TRACEBACK = "Traceback (most recent call last):"


def cause_of(message: str, log: str) -> str:
    """`message` is Ray's, of a job that has failed."""
    # After an exit, the message goes on with the end of the log, which is stored anyway.
    message, has_exited, _ = message.partition(", last available logs")
    if "get_last_n_log_lines" in message and "UnicodeDecodeError" in message:
        # Older versions give their own traceback in place of the exit.
        return "Job entrypoint command failed. Ray has lost its exit code, since the end of its log is not UTF-8"
    if _MEMORY_KILL in message:
        return _memory_kill("the job", message)
    error = log.rpartition(_TRACEBACK)[2] if has_exited and _TRACEBACK in log else ""
    if any("OutOfMemoryError" in line and _MEMORY_KILL in line for line in error.splitlines()):
        return _memory_kill("one of the job's tasks or actors", error)
    if len(message) <= _MESSAGE_CHARACTERS:
        return message
    # Ray's own words come first, and those of a tool that it ran, such as pip, last.
    return f"{start_of(message, 400)}\n{end_of(message, _MESSAGE_CHARACTERS - 400)}"


def without_statistics(log: str) -> str:
    return _STATISTICS.sub("", log)


def describe_failure(job: JobRecord) -> str:
    status = job.status
    has_code = status.get("exitCode") is not None and status.get("reason") == "AppFailed"
    code = f" with exit code {status['exitCode']}" if has_code else ""
    message = status.get("message", "").rstrip(".")
    if not message:
        what = "was stopped"
    elif has_code and message.startswith("Job entrypoint command failed"):
        what = f"failed{code}"
    else:
        what = f"failed{code}: {message}"
    shown = [] if _OUT_OF_MEMORY in message else _telling_lines(job.logs, has_exited=has_code)
    lines = [f"RayJob {job.name} {what}.", *(["End of its log:"] if shown else [])]
    lines += [f"  {start_of(line, 500)}" for line in shown]
    return "\n".join(
        [*lines, f"It ended at {status['endTime']}, and runs anew when what it runs is changed, or with rerun: true."]
    )


def _memory_kill(victim: str, report: str) -> str:
    used, largest = _MEMORY_USED.search(report), _LARGEST_PROCESS.search(report)
    figures = f", with {used[1]} of {used[2]} GB in use" if used else ""
    process = f" The largest process had {largest[1]} GB: {largest[2].rstrip('. ')}." if largest else ""
    return (
        f"Ray killed {victim} because its node was {_OUT_OF_MEMORY}{figures}.{process} "
        "Raise the memory limit of that node's group, or have the job use less"
    )


def _telling_lines(log: str, *, has_exited: bool) -> list[str]:
    """The last lines, after those of the last exception if what was printed later would push that out."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in without_statistics(log).rstrip().split("\n")]
    first = max(len(lines) - _LAST_LINES, 0)
    start = max((at for at, line in enumerate(lines) if _TRACEBACK in line), default=len(lines))
    error = next((at for at in range(start + 1, len(lines)) if lines[at][:1].strip()), first)
    if error >= first or not has_exited:
        return lines[first:] if log.strip() else []
    excerpt = lines[max(error - _LINES_AROUND_AN_ERROR, start) : error + _LINES_AROUND_AN_ERROR]
    return [*excerpt, "...", *lines[-_LINES_AROUND_AN_ERROR:]]
