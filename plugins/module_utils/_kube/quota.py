"""Whether a plan fits the namespace's ResourceQuotas."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from .._common.objects import Json
from .._common.quantity import format_quantity, parse_quantity
from .client import Client
from .errors import ApiError
from .resources import RESOURCE_QUOTA
from .usage import Amounts, add, pod_usage

#: Pods by their `usage_source`; a negative count is Pods that go.
PodCounts = Mapping[str, int]


def read_quotas(client: Client) -> list[Json]:
    """Empty where the caller may not list them."""
    try:
        return client.list_all(RESOURCE_QUOTA, lambda quota: quota)[0]
    except ApiError as error:
        if error.is_permission:
            return []
        raise


def quota_problems(quotas: Sequence[Json], stages: Sequence[PodCounts]) -> list[str]:
    """One line for each limit that the namespace would pass at any of the stages."""
    return [line for quota in quotas for line in _problems(quota, [_change(quota, stage) for stage in stages])]


def count_problems(quotas: Sequence[Json], counts: Mapping[str, int]) -> list[str]:
    """The same for so many more objects, by kind."""

    def change(quota: Json) -> Amounts:
        by_plural = {f"{kind.lower()}s": count for kind, count in counts.items()}
        names = (quota.get("status") or {}).get("hard") or ()
        return {name: Fraction(by_plural.get(name.removeprefix("count/").partition(".")[0], 0)) for name in names}

    return [line for quota in quotas for line in _problems(quota, [change(quota)])]


def _problems(quota: Json, changes: Sequence[Amounts]) -> Iterator[str]:
    status = quota.get("status") or {}
    for name, hard in sorted((status.get("hard") or {}).items()):
        more = max(change.get(name, Fraction(0)) for change in changes)
        used = status.get("used", {}).get(name, "0")
        if more > 0 and parse_quantity(used) + more > parse_quantity(hard):
            amount = format_quantity(more, binary=any(word in name for word in ("memory", "storage", "hugepages")))
            yield (
                f"ResourceQuota {quota['metadata']['name']} limits {name} to {hard}; "
                f"{used} is used and this change needs {amount} more"
            )


def _change(quota: Json, pods: PodCounts) -> Amounts:
    change: Amounts = {}
    for source, count in pods.items():
        if _in_scope(quota["spec"], source):
            change = add(change, pod_usage(source), count)
    return change


def _in_scope(spec: Json, source: str) -> bool:
    pod = json.loads(source)
    best_effort = not {"cpu", "memory"} & set(pod_usage(source))
    priority = pod.get("priorityClassName")
    traits = {
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "Terminating": "activeDeadlineSeconds" in pod,
        "NotTerminating": "activeDeadlineSeconds" not in pod,
        "PriorityClass": bool(priority),
    }
    expressions = [{"scopeName": scope, "operator": "Exists"} for scope in spec.get("scopes") or ()]
    for rule in expressions + (spec.get("scopeSelector") or {}).get("matchExpressions", []):
        # A scope that is not known here is left to the server, which checks each create.
        has_trait, listed = traits.get(rule["scopeName"], False), priority in rule.get("values", ())
        if not {"Exists": has_trait, "DoesNotExist": not has_trait, "In": listed, "NotIn": not listed}[
            rule["operator"]
        ]:
            return False
    return True
