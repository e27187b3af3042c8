"""Whether a new version's answers are clearly worse than the old one's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ...._ray.serve_metrics import Tally
from ...._store.trial import Analysis

#: By application.
Tallies = Mapping[str, Tally]
#: In standard deviations. The counters are looked at many times, so one look may err only once in thousands.
_Z = 3.5


def complaint(new: Tallies, old: Sequence[Tallies], analysis: Analysis, *, with_latency: bool) -> str:
    """Empty unless an application is worse than in each of the old version's spells that has enough requests."""
    for name, tally in sorted(new.items()):
        if tally.requests < analysis.min_requests:
            continue
        spells = [spell[name] for spell in old if spell.get(name, Tally()).requests >= analysis.min_requests]
        said = f"Application {name} answered {_errors(tally)} with a 5xx status"
        if not spells and _bounds(tally)[0] > max(0.5, analysis.max_error_increase):
            return f"{said}."
        if spells and all(_fails_more(tally, spell, analysis.max_error_increase) for spell in spells):
            return f"{said}, against {_errors(max(spells, key=_share))} under the old version."
        slowest, ratio = max(map(_mean, spells), default=0), analysis.max_latency_ratio
        if with_latency and ratio and slowest and _mean(tally) > ratio * slowest:
            return (
                f"Application {name} took {_mean(tally):.0f} ms for a request, against {slowest:.0f} ms under the old "
                f"version, and analysis.max_latency_ratio is {ratio:g}."
            )
    return ""


def since(mark: Tallies, now: Tallies) -> dict[str, Tally]:
    """A counter that has fallen belongs to a proxy that has restarted."""
    spell = {}
    for name, tally in now.items():
        requests, errors, milliseconds = mark.get(name, Tally())
        more = Tally(tally.requests - requests, tally.errors - errors, tally.milliseconds - milliseconds)
        spell[name] = more if 0 <= more.errors <= more.requests else tally
    return spell


def _fails_more(new: Tally, old: Tally, allowed: float) -> bool:
    """By more than is allowed, and by more than chance: Newcombe's interval for a difference of two shares."""
    increase = _share(new) - _share(old)
    return increase > max(allowed, math.hypot(_share(new) - _bounds(new)[0], _bounds(old)[1] - _share(old)))


def _bounds(tally: Tally) -> tuple[float, float]:
    """Wilson's interval for the share of errors."""
    count, share = tally.requests, _share(tally)
    middle, spread = share + _Z**2 / (2 * count), _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    return (middle - spread) / (1 + _Z**2 / count), (middle + spread) / (1 + _Z**2 / count)


def _share(tally: Tally) -> float:
    return tally.errors / tally.requests


def _mean(tally: Tally) -> float:
    return tally.milliseconds / tally.requests


def _errors(tally: Tally) -> str:
    return f"{tally.errors} of {tally.requests} requests ({_share(tally):.0%})"
