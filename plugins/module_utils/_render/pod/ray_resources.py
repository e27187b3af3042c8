"""The start parameters that tell Ray what a node has: CPUs, memory, GPUs and custom resources."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Mapping
from fractions import Fraction

from ..._common.objects import Json
from ..._common.quantity import parse_quantity
from ..._manifest.raycluster.model import GroupSpec
from ..._manifest.raycluster.start_params import shell_words
from .containers import amount

_ACCELERATORS = {"aws.amazon.com/neuroncore": "neuron_cores", "google.com/tpu": "TPU"}


def is_gpu(resource: str) -> bool:
    return resource.endswith("gpu") or re.fullmatch(r"nvidia\.com/mig-[0-9]+g\.[0-9]+gb", resource) is not None


def resource_params(group: GroupSpec, written: Mapping[str, str]) -> dict[str, str]:
    """`written` completed. The group's `resources` beat it, and it beats the container's resources."""
    params = {**_from_container(group.ray_container), **written, **_from_group(group.resources)}
    return {**params, **_with_accelerator(group.ray_container, params.get("resources"))}


def _from_container(container: Json) -> dict[str, str]:
    limits = container.get("resources", {}).get("limits", {})
    gpus = (amount(container, resource, "limits") for resource in sorted(limits) if is_gpu(resource))
    amounts = {
        "num-cpus": amount(container, "cpu", "limits", "requests"),
        "memory": amount(container, "memory", "limits"),
        "num-gpus": next((count for count in gpus if count), Fraction(0)),
    }
    return {parameter: str(math.ceil(found)) for parameter, found in amounts.items() if found}


def _from_group(resources: Mapping[str, str]) -> dict[str, str]:
    params: dict[str, str] = {}
    custom = {}
    for resource in sorted(resources):
        quantity = parse_quantity(resources[resource])
        lowered = resource.lower()
        parameter = "num-gpus" if is_gpu(lowered) else {"cpu": "num-cpus", "memory": "memory"}.get(lowered)
        if parameter and parameter not in params:
            params[parameter] = str(math.ceil(quantity))
        else:
            custom[resource] = _number(quantity)
    return {**params, "resources": _quoted_json(custom)} if custom else params


def _with_accelerator(container: Json, written: str | None) -> dict[str, str]:
    """The `resources` parameter with the container's accelerator added; nothing if it needs no change."""
    custom = {} if written is None else _parse_resources(written)
    if custom is None or any(name in custom for name in _ACCELERATORS.values()):
        return {}
    for resource, name in _ACCELERATORS.items():
        count = amount(container, resource, "limits")
        if count:
            return {"resources": _quoted_json({**custom, name: _number(count)})}
    return {}


def _parse_resources(written: str) -> Json | None:
    """Read the parameter as the shell would; None if only the shell can tell what it says."""
    try:
        (word,) = shell_words(written) or []
        parsed = json.loads(word)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _number(quantity: Fraction) -> int | float:
    return int(quantity) if quantity.denominator == 1 else float(quantity)


def _quoted_json(resources: Json) -> str:
    return shlex.quote(json.dumps(resources, sort_keys=True, separators=(",", ":")))
