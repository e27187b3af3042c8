"""How a RayService's operation ends."""

from __future__ import annotations

from collections.abc import Mapping

from ..._common.objects import Json
from ..._engine import operation
from ..._render.labels import CLUSTER
from ..._store.history import outcome_of, with_outcome
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord


def is_changing(service: ServiceRecord) -> bool:
    """An upgrade that a release before 0.3.0 began has no operation."""
    phase = operation.phase_of(service)
    return phase == operation.RUNNING or (not phase and bool(service.state.pending))


def succeeded(service: ServiceRecord) -> ServiceRecord:
    """Once its revision serves, on the cluster that has the traffic."""
    service = operation.done(service).with_state(active_config={}, active_options={})
    return with_outcome(service, "succeeded") if outcome_of(service) else service


def selected_by(serve_service: Json | None) -> str:
    return str(serve_service["spec"]["selector"].get(CLUSTER, "")) if serve_service else ""


def following_the_traffic(
    service: ServiceRecord, selected: str, clusters: Mapping[str, ClusterRecord], now: float
) -> ServiceRecord:
    """The active cluster is the one that is selected. A driver may have moved the traffic and not stored that."""
    state = service.state
    if selected == state.active or selected not in clusters or clusters[selected].deleting:
        return service
    moved = state.promoting(selected, now, service.deletion_delay)
    if selected == state.target:
        return succeeded(service.with_clusters(moved))
    # An edit has overtaken the move, so the traffic has to move once more.
    return service.with_clusters(moved.aiming_at(state.target or selected)).with_state(active_config={})
