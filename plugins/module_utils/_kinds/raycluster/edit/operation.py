"""A cluster's operations: the policy that each stores, and what supersedes the task that began one."""

from __future__ import annotations

import dataclasses

from ...._common.objects import Json
from ...._engine.operation import RUNNING, WHOLE, Operation, operations_of
from ...._store.raycluster import ClusterRecord
from ..plan.model import CLUSTER, Policy

_STORED = ("max_unavailable", "max_surge", "force", "rolls", "sets_counts")


def key_of(policy: Policy) -> str:
    """Empty for a pass that only heals, or leaves the Pods alone."""
    if policy.scope != CLUSTER or policy.groups == frozenset():
        return ""
    return WHOLE if policy.groups is None else " ".join(["roll" if policy.rolls else "scale", *sorted(policy.groups)])


def operation_for(policy: Policy, timeout: float, drain_timeout: float) -> Operation:
    groups = None if policy.groups is None else sorted(policy.groups)
    terms = {**{name: getattr(policy, name) for name in _STORED}, "groups": groups, "drain_timeout": drain_timeout}
    return Operation(timeout=timeout, terms={**terms, **({"notice": policy.notice} if policy.notice else {})})


def policy_of(operation: Operation) -> Policy:
    groups, stored = operation.terms["groups"], {name: operation.terms[name] for name in _STORED}
    return Policy(groups=groups and frozenset(groups), notice=operation.terms.get("notice", 0), **stored)


def unfinished(record: ClusterRecord) -> dict[str, Operation]:
    return {key: operation for key, operation in operations_of(record).items() if operation.phase == RUNNING}


def widened(policy: Policy, others: list[Policy]) -> Policy:
    """For a forecast of all that they do, one after the other."""
    policies = [policy, *others]
    groups = [one.groups for one in policies if one.groups is not None]
    return dataclasses.replace(
        policy,
        groups=frozenset().union(*groups) if len(groups) == len(policies) else None,
        rolls=any(one.rolls for one in policies),
    )


def claims_of(live: ClusterRecord | None, target: ClusterRecord, policy: Policy) -> Json:
    """What the edit has changed, and what the task is to bring to run. So a scale contradicts no rollout."""
    before, after = live.asks() if live else {}, target.asks()
    claimed = {key for key in {*before, *after} if before.get(key) != after.get(key)} | {"suspend", "deleting"}
    is_for_groups = key_of(policy) not in ("", WHOLE)
    parts = [*["suspend"] * is_for_groups, *["template"] * policy.rolls, *["counts"] * policy.sets_counts]
    parts = parts if key_of(policy) else []
    claimed |= {f"{part} {group.name}" for group in target.spec.groups if policy.covers(group.name) for part in parts}
    claimed |= {"cluster"} if key_of(policy) == WHOLE else set()
    return {key: after.get(key) for key in claimed}
