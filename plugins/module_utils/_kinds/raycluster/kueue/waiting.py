"""Whether a wait is one for Kueue, and what to say of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...._common.words import plural
from ...._diagnose.queue_reasons import has_to_wait
from ...._diagnose.trouble import trouble_of
from ...._engine.queue_clock import QueueClock
from ...._ray.pods import Pod


def describe_queue(pods: Iterable[Pod]) -> str:
    """Empty if no Pod is gated."""
    gated = sorted((pod for pod in pods if pod.is_gated), key=lambda pod: (not pod.unschedulable, pod.name))
    if not gated:
        return ""
    return (
        f"Kueue has yet to admit {plural(len(gated), 'Pod')} from queue {gated[0].queue}: {trouble_of(gated[0]).cause}"
    )


def time_the_queue(clock: QueueClock, awaited: Sequence[Pod], now: float) -> tuple[bool, bool]:
    """Whether only Kueue is waited for, and whether that is for more than a moment."""
    gated = [pod for pod in awaited if pod.is_gated]
    if not gated or (len(gated) < len(awaited) and not any(pod.is_head for pod in gated)):
        clock.stop()
        return False, False
    clock.run()
    return True, any(has_to_wait(pod, now) for pod in gated)
