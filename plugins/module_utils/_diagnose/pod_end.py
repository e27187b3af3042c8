"""How a Pod or one of its containers has ended, as far as its status tells."""

from __future__ import annotations

from typing import NamedTuple

from .._ray.pods import Container, Pod
from .._store.incidents import CRASHED, DELETED, EVICTED, NODE_LOST, OOM_KILLED, PREEMPTED

#: By the reason of a Pod's status, or of its condition DisruptionTarget.
_TAKEN_AWAY = {
    **dict.fromkeys(("Evicted", "EvictionByEvictionAPI", "TerminationByKubelet"), EVICTED),
    **dict.fromkeys(("Preempting", "PreemptionByScheduler"), PREEMPTED),
    **dict.fromkeys(("NodeLost", "NodeShutdown", "Terminated", "DeletionByTaintManager", "DeletionByPodGC"), NODE_LOST),
}
_WORDS = {
    EVICTED: "was evicted",
    PREEMPTED: "was preempted",
    NODE_LOST: "was lost with its node",
    DELETED: "was deleted by something else",
}


class End(NamedTuple):
    pod: Pod
    reason: str
    #: Follows the Pod's name in a sentence.
    message: str
    time: float
    #: Tells it from the Pod's other ends.
    key: str = "pod"
    #: How many like it there have been since the last that is known.
    times: int = 1
    container: str = ""
    exit_code: int | None = None
    #: Whether the container has started again, which makes its log the previous one.
    has_restarted: bool = False
    #: For processes that were killed in a container which lives on: how many there have been in its life.
    kills: int = 0


def count_ends(pod: Pod) -> int:
    """Of its containers. It never falls."""
    return sum(container.restarts + _is_down(container) for container in pod.containers)


def is_taken_away(pod: Pod) -> bool:
    return pod.terminating or (pod.finished and bool(pod.reason))


def pod_end(pod: Pod, now: float) -> End:
    """Of one that is taken away, or has gone."""
    reason = _TAKEN_AWAY.get(pod.reason or pod.disruption, EVICTED if pod.reason or pod.disruption else DELETED)
    reason = PREEMPTED if pod.is_evicted else reason
    said = "Kueue has taken its quota back" if pod.is_evicted else pod.message or pod.disruption_message or pod.reason
    time = pod.deleted or (pod.ray.ended if pod.ray and pod.finished else 0) or now
    return End(pod, reason, ": ".join(filter(None, [_WORDS[reason], said])), time, container=pod.ray_container)


def departure_from_ray(pod: Pod, now: float) -> End:
    """Of one that Kubernetes still takes to be running, as for minutes after its node has died."""
    return End(pod, NODE_LOST, "stopped answering, and Ray gave its node up", now, container=pod.ray_container)


def container_end(pod: Pod, known: int, now: float) -> End | None:
    """The last one, if there have been more than `known`."""
    ends = count_ends(pod)
    if ends <= known:
        return None
    ended = (one for one in pod.containers if one.restarts or _is_down(one))
    container = max(ended, key=lambda one: (one.ended, one.name == pod.ray_container))
    is_current = container.state == "terminated" and _is_down(container)
    why = container.reason if is_current else container.last_reason
    code = container.exit_code if is_current else container.last_exit_code
    # The runtime gives that reason however a container ends, once the kernel has killed any process in it.
    is_for_memory = why == OOM_KILLED and code != 0
    how = f"ended with exit code {code}{', after a kill for memory by the kernel' * is_for_memory}"
    how = "the kernel killed for memory" if is_for_memory and code == 137 else how
    return End(
        pod,
        OOM_KILLED if is_for_memory else CRASHED,
        f"lost its container {container.name}, which {how}",
        container.ended or now,
        str(ends),
        ends - known,
        container.name,
        code,
        has_restarted=not is_current,
    )


def _is_down(container: Container) -> bool:
    if container.state == "terminated":
        return bool(container.exit_code) or not container.is_init
    return container.state == "waiting" and container.last_exit_code is not None
