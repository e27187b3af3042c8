"""What a RayService stores about a new version, from its edit until it is accepted or withdrawn."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import NamedTuple

from .._common.objects import Json

#: By worker group, its `minReplicas` and its `replicas`.
Sizes = dict[str, list[int]]


class Rung(NamedTuple):
    """In percent: the capacity of the old and of the new cluster, and the new one's share of the traffic."""

    old: float
    new: float
    traffic: float


#: A ladder starts here, and each rung differs from the one before in one number.
GROUND = Rung(100, 0, 0)
ALL_AT_ONCE = (GROUND, Rung(100, 100, 0), Rung(100, 100, 100))


class Analysis(NamedTuple):
    seconds: float = 30
    min_requests: int = 20
    max_error_increase: float = 0.05
    max_latency_ratio: float | None = None


@dataclass(frozen=True)
class Release:
    """The options of one change."""

    analysis: Analysis = field(default_factory=Analysis)
    #: For a new cluster; empty for a change in place.
    ladder: tuple[Rung, ...] = ()
    interval: float = 0
    #: Whether it waits at its first step for a promotion.
    pause: bool = False
    #: Whether the HTTPRoute's weights follow the steps.
    by_route: bool = False
    #: Of the new cluster, at its full size.
    sizes: Sizes = field(default_factory=dict)
    #: The most that both clusters take together: Pods, and requests by resource.
    peak: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Json) -> Release:
        typed = {"analysis": Analysis(*stored.get("analysis", ())), "ladder": _ladder(stored)}
        return cls(**{**_known(cls, stored), **typed})

    @property
    def in_steps(self) -> bool:
        return _has_steps(self.ladder)

    def to_json(self) -> Json:
        return {**vars(self), "analysis": list(self.analysis), "ladder": [list(rung) for rung in self.ladder]}


@dataclass(frozen=True)
class Trial:
    #: The one that runs the new version. In place, it is the active one.
    cluster: str
    #: Of the old and of the new cluster, at their full size.
    old_sizes: Sizes
    new_sizes: Sizes
    ladder: tuple[Rung, ...] = ()
    #: The rung that it is on, or is getting to.
    at: int = 0
    by_route: bool = False
    #: Set by an edit that has no use for it. A failed operation withdraws it too.
    is_withdrawn: bool = False
    #: Its answers are clearly worse, so it loses the traffic at once and not rung by rung.
    is_bad: bool = False
    #: Going back has failed on this rung.
    is_stuck: bool = False
    #: In place, it follows a version that was never accepted, whose answers must count for neither.
    is_tainted: bool = False
    #: The share that the Services were last seen to have, and since when; None while it changes.
    routed: float | None = 0
    moved: float = 0.0
    #: Whether this rung's traffic has been watched for long enough.
    has_passed: bool = False
    #: When the old version's counters were first read, and its answers by application before the new one had any.
    began: float = 0.0
    baseline: Json | None = None
    #: From when any request would have been counted, if that is before the traffic moved.
    heard_since: float = 0.0
    #: By Pod, the counters from which answers are counted.
    marks: Json = field(default_factory=dict)
    #: Of both versions, from `began` up to the marks.
    requests: int = 0

    @classmethod
    def from_json(cls, stored: Json) -> Trial:
        return cls(**{**_known(cls, stored), "ladder": _ladder(stored)})

    @property
    def rung(self) -> Rung:
        return self.ladder[self.at] if self.ladder else GROUND

    @property
    def in_steps(self) -> bool:
        return _has_steps(self.ladder)

    @property
    def is_first_step(self) -> bool:
        return bool(self.rung.traffic) and not self.ladder[self.at - 1].traffic

    @property
    def is_last(self) -> bool:
        return self.at >= len(self.ladder) - 1

    @property
    def is_exposed(self) -> bool:
        """Whether the new version may have had requests."""
        return self.baseline is not None


def _has_steps(ladder: tuple[Rung, ...]) -> bool:
    return ladder not in ((), ALL_AT_ONCE)


def _ladder(stored: Json) -> tuple[Rung, ...]:
    return tuple(Rung(*rung) for rung in stored.get("ladder", ()))


def _known(cls: type, stored: Json) -> Json:
    return {item.name: stored[item.name] for item in dataclasses.fields(cls) if item.name in stored}
