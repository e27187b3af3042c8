"""Which Pods the keeper leaves alone for now."""

from __future__ import annotations

from collections.abc import Iterable

from .._kinds.raycluster.plan import model
from .._kinds.raycluster.plan.model import Plan
from .._ray.pods import Pod

#: The run that drains a Pod deletes and replaces it within seconds. After this long, that run is gone.
_ABANDONED_AFTER = 20.0
_FIRST_DELAY, _LONGEST_DELAY = 5.0, 300.0
#: A Pod that dies after living this long is an accident, not a crash loop.
_STEADY_AFTER = 600.0


class RepairBackoff:
    def __init__(self) -> None:
        self._drained_since: dict[str, float] = {}
        #: By group: repairs in a row, when the last one was made, and until when the next has to wait.
        self._repairs: dict[str, tuple[int, float, float]] = {}

    def hands_off(self, pods: Iterable[Pod], now: float) -> frozenset[str]:
        pods = [pod for pod in pods if not pod.terminating]
        self._drained_since = {
            pod.uid: self._drained_since.get(pod.uid, now) for pod in pods if pod.drain and not pod.ready
        }
        return frozenset(pod.uid for pod in pods if self._is_being_drained(pod, now) or self._is_backing_off(pod, now))

    def note(self, plan: Plan, now: float) -> None:
        repaired = [pod for pod, reason in plan.delete if reason in model.REPAIRS]
        for group in {pod.group for pod in repaired}:
            in_a_row, last, _ = self._repairs.get(group, (0, 0.0, 0.0))
            if now - last > _STEADY_AFTER + _LONGEST_DELAY:
                in_a_row = 0
            delay = min(_FIRST_DELAY * 2 ** min(in_a_row, 10), _LONGEST_DELAY)
            self._repairs[group] = (in_a_row + 1, now, now + delay)

    def _is_being_drained(self, pod: Pod, now: float) -> bool:
        by_a_run = pod.drain and not pod.is_moving
        return bool(by_a_run) and now - self._drained_since.get(pod.uid, now) < _ABANDONED_AFTER

    def _is_backing_off(self, pod: Pod, now: float) -> bool:
        until = self._repairs.get(pod.group, (0, 0.0, 0.0))[2]
        return (pod.dead or bool(pod.ended_sidecars)) and now < until and now - pod.created < _STEADY_AFTER
