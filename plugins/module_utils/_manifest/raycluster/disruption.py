"""The `pod_disruption_budget` setting, and the rules for it."""

from __future__ import annotations

import re

from ..._common.objects import Json
from ..findings import Findings
from .model import ClusterSpec

_SETTING = "pod_disruption_budget"
_FORMS = ("max_unavailable", "min_available")
_ONE_AT_A_TIME = {"max_unavailable": 1}
_AMOUNT = re.compile(r"([0-9]{1,9})|(100|[0-9]{1,2})%")


def min_available(spec: ClusterSpec, pods: int) -> int | None:
    """How many of these workers an eviction must leave; None without a budget. Percentages round up."""
    for form, written in (_budget(spec) or (_ONE_AT_A_TIME if spec.settings.serving_budget else {})).items():
        match = _AMOUNT.fullmatch(str(written).strip())
        if match:
            amount = min(pods, int(match[1]) if match[1] else -(-pods * int(match[2]) // 100))
            if form == "min_available" and match[1]:
                # A count holds also for workers that turn Ready with nobody there to see it.
                return min(spec.worker_pods, int(match[1]))
            return amount if form == "min_available" else pods - amount
    return None


def _budget(spec: ClusterSpec) -> Json:
    return {key: value for key, value in (spec.settings.pod_disruption_budget or {}).items() if value not in (None, "")}


def check_disruption_budget(spec: ClusterSpec, findings: Findings) -> None:
    budget = _budget(spec)
    for key, written in budget.items():
        if key not in _FORMS:
            findings.refuse(f"{_SETTING}.{key}", f"is not a known field. Use {' or '.join(_FORMS)}.")
        elif not _AMOUNT.fullmatch(str(written).strip()):
            findings.refuse(f"{_SETTING}.{key}", "is not a count or a percentage. Write it like 1 or 25%.")
    if all(form in budget for form in _FORMS):
        findings.refuse(_SETTING, f"has both {' and '.join(_FORMS)}. Remove one of the two.")
    elif spec.worker_pods and min_available(spec, spec.worker_pods) == spec.worker_pods:
        findings.warn(
            _SETTING, "allows no eviction, so draining a worker's node will hang. Loosen it unless you mean that."
        )
