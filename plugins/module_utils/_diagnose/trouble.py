"""Why a Pod is not Ready, in Kubernetes' or Ray's own words, and whether waiting can help."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._common.objects import Json
from .._ray.pods import Container, Pod

WAIT_FOR_GCS = "wait-gcs-ready"
_CRASHES = 2
_MISMATCH = re.compile(
    r"started with:\W*Ray: (?P<head>\S+)\W*Python: (?P<head_python>\S+).*?"
    r"started with:\W*Ray: (?P<worker>\S+)\W*Python: (?P<worker_python>\S+)",
    re.DOTALL,
)
_SHORT_MISMATCH = re.compile(r"[Vv]ersion mismatch: cluster has Ray version (\S+?),? but local Ray version is (\S+)")
_RAY_IN_TAG = re.compile(r":(2\.\d\d+\.\d+)[^/]*$")
_SAME_VERSIONS = "Give the head and the workers images with the same Ray and Python versions."


class Event(NamedTuple):
    reason: str
    message: str


class Trouble(NamedTuple):
    #: A few words, the same for like Pods.
    summary: str
    cause: str = ""
    next_step: str = "Raise wait_timeout, or look closer with collect_raycluster_logs.yml."
    #: Seconds that it may last before waiting is given up; None where it may always still pass.
    patience: float | None = None
    #: The container whose log tells more, and whether it is the log of its previous run.
    log_of: str = ""
    previous_log: bool = False


def warnings_of(pod: Pod, events: Iterable[Json]) -> list[Event]:
    """Oldest first. Matched by UID, as an earlier Pod may have had the same name."""
    own = [e for e in events if e.get("involvedObject", {}).get("uid") == pod.uid]
    # The kubelet turns to images only once every volume is mounted, so a mount's failure is over by then.
    mounted = any(event.get("reason") in ("Pulling", "Pulled") for event in own)
    own = [e for e in own if e.get("type") == "Warning" and not (mounted and e.get("reason") == "FailedMount")]
    own.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
    return [Event(event.get("reason", ""), event.get("message", "").strip()) for event in own]


def trouble_of(pod: Pod, events: Sequence[Event] = ()) -> Trouble:
    if pod.finished and pod.reason:
        return Trouble(pod.reason, pod.message, "Check the node, and the Pod's requests.", 0)
    if pod.is_gated:
        step = f"Check that LocalQueue {pod.queue} exists and that its ClusterQueue has the quota."
        return Trouble("queued", pod.unschedulable or "Kueue has given no reason that these credentials can read", step)
    if not pod.node:
        if not pod.unschedulable:
            return Trouble("not scheduled", "no scheduler has placed it", "Check its schedulerName and gates.")
        return Trouble("unschedulable", pod.unschedulable, "Add a node that fits, or lower the Pod's requests.")
    for container in pod.containers:
        found = _cannot_start(container, events) or _crash(pod, container)
        if found:
            return found
    last = f"{events[-1].reason}: {events[-1].message}" if events else ""
    if pod.ray_running:
        probe = next((event.message for event in reversed(events) if event.reason == "Unhealthy"), "")
        cause, ray = probe or last or pod.ready_message, pod.ray
        if ray and ray.last_exit_code is not None:
            cause = f"its run before ended with exit code {ray.last_exit_code} ({ray.last_reason}); now: {cause}"
            return Trouble("Ray not ready", cause, log_of=pod.ray_container, previous_log=True)
        return Trouble("Ray not ready", cause, log_of=pod.ray_container)
    running = next((item.name for item in reversed(pod.containers) if item.is_init and item.state == "running"), "")
    if running:
        return Trouble("waiting for GCS" if running == WAIT_FOR_GCS else f"running {running}", last, log_of=running)
    for event in events:
        if event.reason == "FailedMount" and re.search("not found|non-existent", event.message):
            return Trouble("missing volume source", event.message, "Create it, or correct its name.", 15)
    return Trouble("starting", last)


def refusal_to_join(log: str, image: str, head_image: str) -> Trouble | None:
    """What a worker's log says about a head that answers and will not have it."""
    long, short = _MISMATCH.search(log), _SHORT_MISMATCH.search(log)
    if long and long["head"] == long["worker"]:
        cause = f"the head runs Python {long['head_python']} and this image has Python {long['worker_python']}"
        return Trouble("Python version mismatch", cause, _SAME_VERSIONS, 0)
    if long:
        return _other_ray(long["head"], long["worker"])
    if short:
        return _other_ray(short[1], short[2])
    end = "\n".join(log.splitlines()[-3:])
    # An older Ray can fail before it compares versions: it sends no token, or asks GCS for a key that has gone.
    head, worker = _RAY_IN_TAG.search(head_image), _RAY_IN_TAG.search(image)
    if head and worker and head[1] != worker[1] and re.search(r"InvalidAuthToken|Could not read '\w+' from GCS", end):
        return _other_ray(head[1], worker[1])
    if "InvalidAuthToken" not in end:
        return None
    step = "Give the head and the workers the same Ray version, token and RAY_AUTH_MODE."
    return Trouble("token refused", "the head says that its token is missing or incorrect", step, 0)


def _other_ray(head: str, worker: str) -> Trouble:
    cause = f"the head runs Ray {head} and this image has Ray {worker}"
    return Trouble("Ray version mismatch", cause, _SAME_VERSIONS, 0)


def _cannot_start(container: Container, events: Sequence[Event]) -> Trouble | None:
    if container.state != "waiting":
        return None
    cause = f"container {container.name}: {container.reason}: {container.message}"
    fix_image = "Correct the image's name or tag, or add imagePullSecrets."
    if container.reason in ("InvalidImageName", "ErrImageNeverPull"):
        return Trouble("bad image", cause, fix_image, 0)
    if container.reason in ("ErrImagePull", "ImagePullBackOff"):
        told = next((event.message for event in reversed(events) if event.message.startswith("Failed to pull")), "")
        words = (told or container.message).lower()
        final = re.search("not found|denied|unauthorized|unknown|forbidden", words)
        passing = re.search("toomanyrequests|too many requests|qps exceeded|timeout|deadline|canceled", words)
        cause = f"container {container.name}: {told}" if told else cause
        return Trouble("image pull failed", cause, fix_image, 5 if final else None if passing else 30)
    if container.reason == "CreateContainerConfigError":
        return Trouble("bad container configuration", cause, "Create what is missing, or correct the template.", 10)
    if container.reason in ("CreateContainerError", "RunContainerError"):
        return Trouble("container cannot start", cause, "Correct the container's command, mounts or image.", 20)
    return None


def _crash(pod: Pod, container: Container) -> Trouble | None:
    backing_off = container.reason == "CrashLoopBackOff"
    is_missed = container.name in (pod.ray_container, *pod.ended_sidecars)
    ended = container.state == "terminated" and (bool(container.exit_code) or is_missed)
    if not backing_off and not ended:
        return None
    reason, code, message = (
        (container.last_reason, container.last_exit_code, container.last_message)
        if backing_off
        else (container.reason, container.exit_code, container.message)
    )
    what = f"{'init container' if container.is_init else 'container'} {container.name}"
    cause = f"{what} ended with exit code {code} ({reason}){f': {message}' if message else ''}"
    cause += f", after {container.restarts} restarts" if container.restarts else ""
    patience = 0 if pod.dead else 5 if container.restarts >= _CRASHES else None
    # Under a very low limit, the runtime itself is killed before the container starts.
    if reason == "OOMKilled" or "OOM-killed" in message:
        where = "wait_for_gcs_resources" if container.name == WAIT_FOR_GCS else "its template"
        step = f"Raise that container's memory limit in {where}."
        return Trouble("killed for memory", cause, step, patience, container.name, backing_off)
    return Trouble("crashing", cause, "Fix what its log reports.", patience, container.name, backing_off)
