"""Resources of the containers that we add, which must pass wherever the user's own containers do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from ..._common.objects import Json
from ..._common.quantity import format_quantity, parse_quantity

#: What a LimitRange or a ResourceQuota can demand of every container.
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_STORAGE = "64Mi"


def init_resources(ray: Json) -> Json:
    """The Ray container's own. A Pod is charged the larger of the two, so they cost nothing and keep its QoS class."""
    written = ray.get("resources", {})
    sections = {
        section: {name: value for name, value in written.get(section, {}).items() if name in _RESOURCES}
        for section in ("requests", "limits")
    }
    return {section: amounts for section, amounts in sections.items() if amounts}


def fitted(resources: Json, limits: Sequence[Json], *, alone: bool = False) -> Json:
    """`resources`, moved as little as the items of LimitRanges demand. `alone` in its Pod, it meets the Pod's too."""
    rules = [item for item in limits if item["type"] == "Container" or (alone and item["type"] == "Pod")]
    result = {section: dict(amounts) for section, amounts in resources.items()}
    for name in _RESOURCES:
        lowest, highest, ratios = (
            [parse_quantity(rule[bound][name]) for rule in rules if name in rule.get(bound, {})]
            for bound in ("min", "max", "maxLimitRequestRatio")
        )
        if not (lowest or highest or ratios):
            continue
        request, limit = (
            min([max([parse_quantity(resources[section].get(name, _STORAGE)), *lowest]), *highest])
            for section in ("requests", "limits")
        )
        unit = Fraction(1, 1000) if name == "cpu" else Fraction(1)
        request = max([request, *(math.ceil(limit / ratio / unit) * unit for ratio in ratios)])
        for section, value in (("requests", request), ("limits", limit)):
            result[section][name] = format_quantity(value, binary=name != "cpu")
    return result
