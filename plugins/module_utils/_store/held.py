"""The CPU and GPU hours that a record's Pods have held, by what they request."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .._common.objects import Json
from .._kube.usage import is_gpu, pod_usage
from .._ray.pods import Pod

#: The children whose hours an owner still keeps apart, so that telling it of one again adds nothing.
_KEPT_APART = 10


class Held(NamedTuple):
    cpu: float = 0.0
    gpu: float = 0.0


def total(parts: Iterable[Iterable[float]]) -> Held:
    return Held(*(round(sum(amounts), 6) for amounts in zip(*parts)))


def read_meter(meter: Json, pods: Iterable[Pod], now: float) -> Held:
    """A meter has the `hours` up to a time `at`, and the `rate` of the Pods that had a node then."""
    at = meter.get("at", 0)
    since = [(meter.get("rate", ()), at), *((_rate(pod), pod.placed) for pod in _holders(pods) if pod.placed > at)]
    more = ([amount * max(now - start, 0) / 3600 for amount in rate] for rate, start in since if rate)
    return total([meter.get("hours", Held()), *more])


def metered(meter: Json, pods: Iterable[Pod], now: float) -> Json:
    """The same meter unless the rate has changed, or a Pod has got a node."""
    holders = _holders(pods)
    rate = list(total(map(_rate, holders)))
    if rate == meter.get("rate", [0, 0]) and all(
        pod.placed <= meter.get("at", 0) for pod in holders if any(_rate(pod))
    ):
        return meter
    return {"hours": list(read_meter(meter, holders, int(now))), "rate": rate, "at": int(now)}


def with_former(former: Iterable[Json], uid: str, held: Held) -> tuple[Json, ...]:
    """`former` has the hours of the children that have gone. The oldest are summed in an entry with no UID."""
    entries = [*(entry for entry in former if entry["uid"] != uid), {"uid": uid, "hours": list(held)}]
    oldest, newest = entries[:-_KEPT_APART], entries[-_KEPT_APART:]
    summed = [{"uid": "", "hours": list(total(entry["hours"] for entry in oldest))}] if oldest else []
    return (*summed, *newest)


def _holders(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.node and not (pod.finished or pod.terminating)]


def _rate(pod: Pod) -> Held:
    return _requests(pod.usage_source)


@lru_cache(maxsize=256)
def _requests(usage_source: str) -> Held:
    usage = pod_usage(usage_source)
    gpus = (amount for name, amount in usage.items() if name.startswith("requests.") and is_gpu(name))
    return Held(float(usage.get("requests.cpu", 0)), float(sum(gpus)))
