"""The rungs of an upgrade in steps. On each, both clusters have the capacity for their share of the traffic.

So a ladder is as safe to go down as to go up.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from fractions import Fraction

from ...._common.objects import Json
from ...._manifest.raycluster.model import ClusterSpec
from ...._store.trial import Rung, Sizes


def build_ladder(steps: Sequence[int], surge: int, counts: Collection[int]) -> tuple[Rung, ...]:
    """`steps` are shares of the traffic. More come between them where the surge leaves no capacity for one."""
    old, new, traffic = Fraction(100), Fraction(0), Fraction(0)
    rungs = [(old, new, traffic)]
    for goal in (*steps, 100):
        while traffic < goal:
            if traffic == new:
                old = 100 - traffic
                rungs.append((old, new, traffic))
                new = _filling_its_workers(min(traffic + surge, Fraction(100)), counts)
                rungs.append((old, new, traffic))
            traffic = min(Fraction(goal), new)
            rungs.append((old, new, traffic))
    return tuple(Rung(*map(float, rung)) for rung in dict.fromkeys(rungs))


def sizes_of(spec: ClusterSpec) -> Sizes:
    return {group.name: [group.min_replicas, group.replicas] for group in spec.groups}


def scaled(sizes: Sizes, capacity: float) -> Sizes:
    return {name: [math.ceil(round(count * capacity / 100, 6)) for count in size] for name, size in sizes.items()}


def with_sizes(document: Json, sizes: Sizes) -> Json:
    """Of a RayCluster."""
    groups = [
        {**group, **dict(zip(("minReplicas", "replicas"), sizes.get(group["groupName"], ())))}
        for group in document["spec"].get("workerGroupSpecs", ())
    ]
    return {**document, "spec": {**document["spec"], "workerGroupSpecs": groups}}


def at_capacity(config: Json, capacity: float) -> Json:
    """Serve scales each deployment's replicas, or their bounds."""
    own = config.get("target_capacity")
    share = capacity * (own if isinstance(own, (int, float)) else 100) / 100
    return config if capacity == 100 else {**config, "target_capacity": share}


def _filling_its_workers(capacity: Fraction, counts: Collection[int]) -> Fraction:
    """Rounded up to whole workers, so that the old cluster then gives up as many."""
    return min(
        (Fraction(100 * math.ceil(count * capacity / 100), count) for count in counts if count), default=capacity
    )
