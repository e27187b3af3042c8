"""Finds the likeliest cause of an attempt's failure, in what Ray says, in the log and among the incidents."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._common.clock import parse_time
from ..._common.objects import Json
from ..._common.terminal import without_colours
from ..._common.words import end_of, start_of
from ..._ray.failed_work import RAISED, FailedWork
from ..._ray.memory_kills import MEMORY_KILL, describe_shortage
from ..._store.incidents import FOR_MEMORY, NODE_LOST, OOM_KILLED, OOM_KILLED_BY_RAY, describe_incident
from .recovery import HEAD_LOST

EXCEPTION, EXIT_CODE, PROCESS_DIED, RUNTIME_ENV = "Exception", "ExitCode", "ProcessDied", "RuntimeEnvFailed"
TRACEBACK = "Traceback (most recent call last):"
_MORE_MEMORY = "Raise the memory limit of that node's group, or have the job use less"
_MESSAGE_CHARACTERS = 2000
#: Ray puts a prefix on each line that a task prints.
_OWN_TRACEBACK = re.compile(f"(?m)^{re.escape(TRACEBACK)}")
_CHAINED = ("the following exception:", "another exception occurred:")
#: What Ray raises in a program when a node, or else a process, has gone from under it.
_NODE_GONE = re.compile(r"\b(NodeDiedError|LocalRayletDiedError|NODE_DIED)\b|its node has died|node was terminated")
_PROCESS_GONE = re.compile(
    r"\b(WorkerCrashed|ActorDied|RayActor|ActorUnavailable|OwnerDied|ObjectLost|ObjectReconstructionFailed\w*"
    r"|ObjectFetchTimedOut|WorkerHealthCheckFailed)Error\b(?!.*in its creation task)"
)
_IN_ITS_INIT = "in its creation task"
_SIGKILL, _KILLED = (-9, 137), re.compile(r"SIGKILL|by signal: Killed|(?:exit ?code|exit status) *:? *(?:-9|137)\b")
_UNEXPLAINED = "Ray lost a node that the job ran on, and Kubernetes has not said why"
_LOSSES = ("WORKER_DIED", "NODE_DIED", "LOCAL_RAYLET_DIED", "OUT_OF_MEMORY", "ACTOR_DIED", "ACTOR_UNAVAILABLE")
#: How long before a job's end a failed task, a killed process or the start of a Pod's end may lie, and be its cause.
_TASK_SECONDS, _KILL_SECONDS, _POD_SECONDS = 60, 120, 900


class Cause(NamedTuple):
    reason: str
    message: str


class Evidence(NamedTuple):
    #: Those of Ray's own containers while the attempt ran, oldest first.
    incidents: Sequence[Json] = ()
    failed_work: Sequence[FailedWork] = ()


def cause_of_a_loss(what: str, evidence: Evidence) -> Cause:
    """For an attempt that has gone with its head."""
    of_head = [one for one in evidence.incidents if one["node_type"] == "head" and not _is_a_kill_inside(one)]
    if of_head and of_head[0]["reason"] == OOM_KILLED:
        return _of_incident(of_head[0])
    return Cause(HEAD_LOST, ". ".join([what, *map(describe_incident, of_head[:1])]))


def cause_of(report: Json, log: str | None, evidence: Evidence) -> Cause:
    """`report` is Ray's, of a job that has failed. With no `log`, nothing that the job has printed may be quoted."""
    # After an exit, the message goes on with the end of the log.
    message, has_exited, last_lines = report["message"].partition(", last available logs")
    if "get_last_n_log_lines" in message and "UnicodeDecodeError" in message:
        # Older versions give their own traceback in place of the exit.
        lost = "Job entrypoint command failed. Ray has lost its exit code, since the end of its log is not UTF-8"
        return Cause(EXIT_CODE, lost)
    if message.startswith("runtime_env setup failed"):
        return Cause(RUNTIME_ENV, f"Its runtime environment could not be set up: {_last_error(message)}")
    if MEMORY_KILL in message:
        return _killed_by_ray("the job", message)
    code = report.get("driver_exit_code")
    tracebacks = _final_tracebacks(log or last_lines, code) if has_exited else ""
    if any("OutOfMemoryError" in line and MEMORY_KILL in line for line in tracebacks.splitlines()):
        return _killed_by_ray("one of the job's tasks or actors", tracebacks)
    # Ray's message has only ten lines, which may lack the start of a traceback.
    found = _from_outside(report, (tracebacks or ("" if log else last_lines)) if has_exited else message, evidence)
    if found:
        return found
    if log is not None and (error := _exception_in(tracebacks)):
        return _of_exception(error, evidence)
    if len(message) > _MESSAGE_CHARACTERS:
        message = f"{start_of(message, 400)}\n{end_of(message, _MESSAGE_CHARACTERS - 400)}"
    return Cause(EXIT_CODE if has_exited else PROCESS_DIED, message)


def nodes_to_suspect(report: Json, log: str, failed_work: Sequence[FailedWork]) -> dict[str, float]:
    """Where a process may have been killed that was none of Ray's own, such as a data loader's; and when."""
    suspects = {one.node: one.ended for one in reversed(failed_work) if one.node and _KILLED.search(one.error)}
    code = report.get("driver_exit_code")
    if report.get("driver_node_id") and (code in (None, *_SIGKILL) or _KILLED.search(_final_tracebacks(log, code))):
        suspects[report["driver_node_id"]] = _end_of(report)
    return suspects


def _from_outside(report: Json, error: str, evidence: Evidence) -> Cause | None:
    """Ray outlives most incidents, so one is blamed only if the program has ended on the loss of a process.

    `error` is what the program ended on, or Ray's message if its driver has vanished.
    """
    code, end = report.get("driver_exit_code"), _end_of(report)
    lost = _lost_work(report, error, evidence)
    said = "\n".join([error, *(f"{one.error_type} {one.error}" for one in lost)])
    has_lost_a_node = bool(_NODE_GONE.search(said))
    if code is None and (of_head := [one for one in evidence.incidents if _is_the_heads_end(one)]):
        return _of_incident(of_head[-1])
    if code is None or has_lost_a_node:
        blamed = [
            one
            for one in evidence.incidents
            if _is_within(one, end, _KILL_SECONDS if _is_a_kill_inside(one) else _POD_SECONDS)
        ]
    elif lost or _PROCESS_GONE.search(said):
        blamed = [one for one in evidence.incidents if _is_within(one, end, _KILL_SECONDS)]
    elif code in _SIGKILL or _KILLED.search(said):
        blamed = [
            one for one in evidence.incidents if _is_within(one, end, _KILL_SECONDS) and one["reason"] in FOR_MEMORY
        ]
    else:
        return None
    if blamed:
        return _of_incident(blamed[-1])
    return Cause(NODE_LOST, _UNEXPLAINED) if has_lost_a_node else None


def _lost_work(report: Json, error: str, evidence: Evidence) -> list[FailedWork]:
    """What may have brought the program down without its saying so. Another exit code than 1 is its own choice."""
    if 1 < (report.get("driver_exit_code") or 1) < 128:
        return []
    recent = [one for one in evidence.failed_work if one.ended > _end_of(report) - _TASK_SECONDS]
    lost = [one for one in recent if one.error_type in _LOSSES and _IN_ITS_INIT not in one.error]
    # A task that is tried again is listed as failed too. An actor's peers may fail with any error of their own.
    return [one for one in lost if one.error_type.startswith("ACTOR")] if TRACEBACK in error else lost


def _end_of(report: Json) -> float:
    return float(report.get("end_time") or 0) / 1000


def _is_within(incident: Json, end: float, seconds: float) -> bool:
    return parse_time(incident["time"]) >= end - seconds


def _is_a_kill_inside(incident: Json) -> bool:
    return incident["reason"] in FOR_MEMORY and incident["exit_code"] is None


def _is_the_heads_end(incident: Json) -> bool:
    return incident["node_type"] == "head" and not _is_a_kill_inside(incident)


def _of_incident(incident: Json) -> Cause:
    if incident["reason"] in FOR_MEMORY:
        return Cause(incident["reason"], f"{describe_incident(incident)}. {_MORE_MEMORY}")
    return Cause(HEAD_LOST if incident["node_type"] == "head" else incident["reason"], describe_incident(incident))


def _of_exception(error: str, evidence: Evidence) -> Cause:
    if "RuntimeEnvSetupError" in error.partition(":")[0]:
        return Cause(RUNTIME_ENV, error)
    if _PROCESS_GONE.search(error.partition(":")[0]):
        return Cause(PROCESS_DIED, error)
    raised = (one for one in evidence.failed_work if one.error_type == RAISED and error.rstrip(". ") in one.error)
    who = next((f"{one.kind.title()} {one.name}" for one in raised), "It")
    return Cause(EXCEPTION, f"{who} raised {error}")


def _killed_by_ray(victim: str, report: str) -> Cause:
    return Cause(
        OOM_KILLED_BY_RAY, f"Ray killed {victim} because its node was {describe_shortage(report)}. {_MORE_MEMORY}"
    )


def _final_tracebacks(log: str, exit_code: int | None) -> str:
    """The last one and those that led to it. Python exits with 1, so under another code it must end the log."""
    *earlier, last = _OWN_TRACEBACK.split(without_colours(log))
    if not earlier or (exit_code != 1 and last.count("\n") > 100):
        return ""
    chain = [last]
    while len(earlier) > 1 and earlier[-1].rstrip().endswith(_CHAINED):
        chain.insert(0, earlier.pop())
    return TRACEBACK.join(["", *chain])


def _exception_in(tracebacks: str) -> str:
    """Ray wraps a task's in one of its own, which a second stack follows."""
    lines = [line for line in tracebacks.rpartition(TRACEBACK)[2].splitlines() if line[:1].strip()]
    own = (
        line
        for line in lines
        if not line.startswith(("ray.exceptions.RayTaskError", "ray::")) and _IN_ITS_INIT not in line
    )
    return start_of(next(own, "").rstrip(), 400)


def _last_error(message: str) -> str:
    lines = [line.strip() for line in message.splitlines() if line.strip(" .")]
    errors = [line for line in lines if re.match(r"(?i)\W*(error\b|[\w.]+Error:)", line)]
    return start_of((errors or lines)[-1], 400)
