"""Finds the likeliest cause of an attempt's failure, in what Ray says, in the log and among the incidents."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._common.terminal import without_colours
from ..._common.words import end_of, start_of
from ..._ray.failed_work import RAISED, FailedWork
from ..._ray.memory_kills import describe_shortage
from ..._store.incidents import FOR_MEMORY, NODE_LOST, OOM_KILLED, OOM_KILLED_BY_RAY, describe_incident
from .recovery import HEAD_LOST

EXCEPTION, EXIT_CODE, PROCESS_DIED, RUNTIME_ENV = "Exception", "ExitCode", "ProcessDied", "RuntimeEnvFailed"
TRACEBACK = "Traceback (most recent call last):"
#: Ray's report of a kill by its memory monitor: a sentence, and then a page of statistics and advice.
MEMORY_KILL = "killed due to the node running low on memory"
_MORE_MEMORY = "Raise the memory limit of that node's group, or have the job use less"
_MESSAGE_CHARACTERS = 2000
#: Ray puts a prefix on each line that a task prints.
_OWN_TRACEBACK = re.compile(f"(?m)^{re.escape(TRACEBACK)}")
_CHAINED = ("the following exception:", "another exception occurred:")
#: What Ray raises in a program when a node, or else a process, has gone from under it.
_NODE_GONE = re.compile(r"\b(NodeDiedError|LocalRayletDiedError|NODE_DIED)\b|its node has died|node was terminated")
_PROCESS_GONE = re.compile(
    r"\b(WorkerCrashed|ActorDied|RayActor|ActorUnavailable|OwnerDied|ObjectLost|ObjectReconstructionFailed\w*"
    r"|ObjectFetchTimedOut|WorkerHealthCheckFailed)Error\b"
)
_LOSSES = ("WORKER_DIED", "NODE_DIED", "LOCAL_RAYLET_DIED", "OUT_OF_MEMORY", "ACTOR_DIED", "ACTOR_UNAVAILABLE")
#: How long before a job's end a failed task, a killed process or the start of a Pod's end may lie, and be its cause.
_TASK_SECONDS, _KILL_SECONDS, _POD_SECONDS = 60, 120, 900


class Cause(NamedTuple):
    reason: str
    message: str


class Evidence(NamedTuple):
    #: Those of Ray's own containers since the attempt was submitted, oldest first.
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
    found = _from_outside(report, tracebacks or ("" if log else last_lines), evidence, is_abrupt=not has_exited)
    if found:
        return found
    if log is not None and (error := _exception_in(tracebacks)):
        return _of_exception(error, evidence)
    if len(message) > _MESSAGE_CHARACTERS:
        message = f"{start_of(message, 400)}\n{end_of(message, _MESSAGE_CHARACTERS - 400)}"
    return Cause(EXIT_CODE if has_exited else PROCESS_DIED, message)


def _from_outside(report: Json, error: str, evidence: Evidence, *, is_abrupt: bool) -> Cause | None:
    """Ray outlives most incidents, so one is blamed only if the program has ended on the loss of a process."""
    end = (report.get("end_time") or 0) / 1000
    lost = [one for one in evidence.failed_work if one.error_type in _LOSSES and one.ended > end - _TASK_SECONDS]
    # A task that is tried again is listed as failed too. An actor's peers may fail with any error of their own.
    lost = [one for one in lost if TRACEBACK not in error or one.error_type.startswith("ACTOR")]
    said = "\n".join([error, report["message"] * is_abrupt, *(f"{one.error_type} {one.error}" for one in lost)])
    was_killed = report.get("driver_exit_code") in (-9, 137)
    is_a_loss = is_abrupt or lost or _NODE_GONE.search(said) or _PROCESS_GONE.search(said)
    recent = [one for one in evidence.incidents if _is_recent(one, end, of_driver=is_abrupt)]
    blamed = [one for one in recent if is_a_loss or (was_killed and one["reason"] in FOR_MEMORY)]
    if blamed:
        return _of_incident(max(reversed(blamed), key=lambda one: _is_the_heads_end(one) and is_abrupt))
    if _NODE_GONE.search(said):
        return Cause(NODE_LOST, "Ray lost a node that the job ran on, and Kubernetes has not said why")
    return None


def _is_recent(incident: Json, end: float, *, of_driver: bool) -> bool:
    """A fault-tolerant Ray tells of its driver's end only once there is a new head."""
    seconds = _KILL_SECONDS if _is_a_kill_inside(incident) else _POD_SECONDS
    return (of_driver and _is_the_heads_end(incident)) or bool(incident["time"] >= timestamp(max(end - seconds, 0)))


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
    own = (line for line in lines if not line.startswith(("ray.exceptions.RayTaskError", "ray::")))
    return start_of(next(own, "").rstrip(), 400)


def _last_error(message: str) -> str:
    lines = [line.strip() for line in message.splitlines() if line.strip(" .")]
    errors = [line for line in lines if re.match(r"(?i)\W*(error\b|[\w.]+Error:)", line)]
    return start_of((errors or lines)[-1], 400)
