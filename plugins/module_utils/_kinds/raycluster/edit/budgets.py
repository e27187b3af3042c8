"""Which budgets a cluster can have beside those that others have made."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ...._kube.access import account_may
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import DISRUPTION_BUDGET, ROLE
from ...._manifest.raycluster.model import ClusterSpec, GroupSpec
from ...._render.labels import pod_labels
from ...._render.objects.keeper_rights import KEEPER
from ...._render.pod.serving import serving_labels
from ...._store.raycluster import ClusterRecord


def with_serving_budget(client: Client, record: ClusterRecord, coming: Collection[Ref]) -> ClusterRecord:
    """A RayService's default. Without a keeper to lower it, or beside another, it could block a drain for ever."""
    spec = record.spec
    is_wanted = (
        spec.serves
        and bool(spec.groups)
        and record.has_keeper
        and not any(ref.kind == DISRUPTION_BUDGET.kind for ref in coming)
        and _budgets_on(client, spec, spec.groups) == []
        and (spec.settings.serving_budget or _keeper_can_follow(client, record))
    )
    return record.with_settings(serving_budget=is_wanted)


def refuse_a_second_budget(client: Client, record: ClusterRecord) -> None:
    spec = record.spec
    others = _budgets_on(client, spec, (spec.head, *spec.groups)) if spec.settings.protect_from_drain else None
    if others:
        raise RayOpsError(
            f"protect_from_drain would give Pods of RayCluster {spec.name} a second budget beside PodDisruptionBudget "
            f"{others[0]}, and Kubernetes never evicts such a Pod. Remove that, and use pod_disruption_budget."
        )


def _budgets_on(client: Client, spec: ClusterSpec, groups: Sequence[GroupSpec]) -> list[str] | None:
    """The names of other people's; None without the right to list them."""
    try:
        budgets: list[Json] = client.list_all(DISRUPTION_BUDGET, lambda raw: raw)[0]
    except ApiError as error:
        if not error.is_permission:
            raise
        return None
    pods = [{**pod_labels(spec, group), **serving_labels(spec, group)} for group in groups]
    return [
        one["metadata"]["name"]
        for one in budgets
        if one["metadata"].get("labels", {}).get(MANAGED_BY) != MANAGER and "selector" in one["spec"]
        if any(selects(one["spec"]["selector"], labels) for labels in pods)
    ]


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
