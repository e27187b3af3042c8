"""What a Pod counts for in a ResourceQuota."""

from __future__ import annotations

import json
from fractions import Fraction
from functools import lru_cache

from .._common.objects import Json
from .._common.quantity import parse_quantity

Amounts = dict[str, Fraction]


def usage_source(pod_spec: Json) -> str:
    """The fields of a Pod spec that quotas read, as text that like Pods can share."""
    kept: Json = {
        key: pod_spec[key] for key in ("overhead", "priorityClassName", "activeDeadlineSeconds") if key in pod_spec
    }
    kept["containers"] = [item.get("resources") or {} for item in pod_spec["containers"]]
    kept["init"] = [
        (item.get("resources") or {}, item.get("restartPolicy") == "Always")
        for item in pod_spec.get("initContainers") or ()
    ]
    return json.dumps(kept)


@lru_cache(maxsize=256)
def pod_usage(source: str) -> Amounts:
    """Amounts under the names that a quota's `hard` uses. The result is shared: do not change it."""
    pod = json.loads(source)
    usage: Amounts = {}
    running_sidecars: Amounts = {}
    init_peak: Amounts = {}
    for resources, is_sidecar in pod.get("init", ()):
        during = add(running_sidecars, _amounts(resources))
        if is_sidecar:
            running_sidecars = during
        init_peak = _larger(init_peak, during)
    for resources in pod.get("containers", ()):
        usage = add(usage, _amounts(resources))
    usage = _larger(add(usage, running_sidecars), init_peak)
    usage = add(usage, _amounts({"limits": pod.get("overhead", {})}))
    for name, amount in list(usage.items()):
        short = name[len("requests.") :]
        if name.startswith("requests.") and "/" not in short:
            usage[short] = amount
    return {**usage, "pods": Fraction(1), "count/pods": Fraction(1)}


def is_gpu(resource: str) -> bool:
    return resource.endswith("gpu") or "nvidia.com/mig-" in resource


def add(total: Amounts, more: Amounts, times: int = 1) -> Amounts:
    return {name: total.get(name, Fraction(0)) + times * more.get(name, Fraction(0)) for name in {*total, *more}}


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return {name: max(one.get(name, Fraction(0)), other.get(name, Fraction(0))) for name in {*one, *other}}


def _amounts(resources: Json) -> Amounts:
    limits = resources.get("limits") or {}
    requests = {**limits, **(resources.get("requests") or {})}
    return {
        f"{kind}.{name}": parse_quantity(amount)
        for kind, amounts in (("limits", limits), ("requests", requests))
        for name, amount in amounts.items()
    }
