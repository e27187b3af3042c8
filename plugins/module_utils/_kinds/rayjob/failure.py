"""Words a job's failure in a few lines: the cause first, and each thing once."""

from __future__ import annotations

from ..._common.words import plural, start_of
from ..._ray.memory_kills import without_statistics
from ..._store.incidents import FOR_MEMORY
from ..._store.rayjob import JobRecord
from .attempts import number_of
from .cause import TRACEBACK
from .recovery import LOST_INFRASTRUCTURE, Recovery, has_final_exit_code

_LAST_LINES, _LINES_AROUND_AN_ERROR = 10, 4


def describe_failure(job: JobRecord) -> str:
    status = job.status
    # The log would show only how Ray has passed that on.
    is_from_outside = status.get("cause") in (*LOST_INFRASTRUCTURE, *FOR_MEMORY)
    has_code = status.get("exitCode") is not None and status.get("reason") == "AppFailed"
    code = f" with exit code {status['exitCode']}" if has_code and not is_from_outside else ""
    message = status.get("message", "").rstrip(".")
    if not message:
        what = "was stopped"
    elif has_code and message.startswith("Job entrypoint command failed"):
        what = f"failed{code}"
    else:
        what = f"failed{code}: {message}"
    shown = [] if is_from_outside else _telling_lines(job.logs, has_exited=has_code)
    lines = [f"RayJob {job.name} {what}.", *(["End of its log:"] if shown else [])]
    lines += [f"  {start_of(line, 500)}" for line in shown]
    end = f"It ended at {status['endTime']}, and runs anew when what it runs is changed, or with rerun: true."
    return "\n".join([*lines, " ".join([end, *_about_its_attempts(job)])])


def _about_its_attempts(job: JobRecord) -> list[str]:
    budget, said = Recovery.of(job).max_recoveries, []
    if job.status.get("cause") in LOST_INFRASTRUCTURE:
        spent = f"It has used up max_recoveries ({budget})."
        said.append(spent if budget else "To have it start again by itself after such a loss, set max_recoveries.")
    elif has_final_exit_code(job):
        said.append("Its exit code is in fail_on_exit_codes.")
    return said + [f"It had {plural(number_of(job), 'attempt')}, which show_rayjob.yml shows."] * (number_of(job) > 1)


def _telling_lines(log: str, *, has_exited: bool) -> list[str]:
    """The last lines, after those of the last exception if what was printed later would push that out."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in without_statistics(log).rstrip().split("\n")]
    first = max(len(lines) - _LAST_LINES, 0)
    start = max((at for at, line in enumerate(lines) if TRACEBACK in line), default=len(lines))
    error = next((at for at in range(start + 1, len(lines)) if lines[at][:1].strip()), first)
    if error >= first or not has_exited:
        return lines[first:] if log.strip() else []
    excerpt = lines[max(error - _LINES_AROUND_AN_ERROR, start) : error + _LINES_AROUND_AN_ERROR]
    return [*excerpt, "...", *lines[-_LINES_AROUND_AN_ERROR:]]
