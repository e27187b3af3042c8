"""Whether a RayService's cluster gets the default budget, by which its serving workers are evicted one at a time."""

from __future__ import annotations

from collections.abc import Collection

from ...._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ...._kube.access import account_may
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import DISRUPTION_BUDGET, ROLE
from ...._render.labels import pod_labels
from ...._render.objects.keeper_rights import KEEPER
from ...._render.pod.serving import serving_labels
from ...._store.raycluster import ClusterRecord


def with_serving_budget(client: Client, record: ClusterRecord, coming: Collection[Ref]) -> ClusterRecord:
    """A count that nobody lowers could block a drain for ever, and a Pod with two budgets cannot be evicted at all."""
    spec = record.spec
    is_wanted = (
        spec.serves
        and bool(spec.groups)
        and record.has_keeper
        and not any(ref.kind == DISRUPTION_BUDGET.kind for ref in coming)
        and _is_unclaimed(client, record)
        and (spec.settings.serving_budget or _keeper_can_follow(client, record))
    )
    return record.with_settings(serving_budget=is_wanted)


def _is_unclaimed(client: Client, record: ClusterRecord) -> bool:
    try:
        budgets: list[Json] = client.list_all(DISRUPTION_BUDGET, lambda raw: raw)[0]
    except ApiError as error:
        if not error.is_permission:
            raise
        return False
    spec = record.spec
    workers = [{**pod_labels(spec, group), **serving_labels(spec, group)} for group in spec.groups]
    others = (one for one in budgets if one["metadata"].get("labels", {}).get(MANAGED_BY) != MANAGER)
    selectors = [one["spec"]["selector"] for one in others if "selector" in one["spec"]]
    return not any(selects(selector, labels) for selector in selectors for labels in workers)


def selects(selector: Json, labels: dict[str, str]) -> bool:
    def holds(rule: Json) -> bool:
        key, operator = rule["key"], rule["operator"]
        is_met = labels.get(key) in rule["values"] if operator in ("In", "NotIn") else key in labels
        return is_met == (operator in ("In", "Exists"))

    is_equal = selector.get("matchLabels", {}).items() <= labels.items()
    return is_equal and all(map(holds, selector.get("matchExpressions", ())))


def _keeper_can_follow(client: Client, record: ClusterRecord) -> bool:
    if client.is_keeper:
        return True
    named = record.state.keeper.get("service_account")
    # Then this run writes the Role.
    return (not named and client.may("update", ROLE)) or bool(
        account_may(client, named or KEEPER, "patch", DISRUPTION_BUDGET, "")
    )
