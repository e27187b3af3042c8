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


def has_a_way_back(service: ServiceRecord) -> bool:
    """Whether the record has all that it takes to restore the version that served before this change."""
    return bool(service.state.active_config and "services" in service.state.active_options)


def is_going_back(service: ServiceRecord) -> bool:
    return operation.phase_of(service) == operation.FAILED or bool(service.trial and service.trial.is_withdrawn)


def is_paused(service: ServiceRecord) -> bool:
    trial = service.trial
    is_at_the_pause = trial and trial.is_first_step and trial.has_passed
    return bool(is_at_the_pause and service.release.pause and not is_going_back(service))


def on_rung(service: ServiceRecord, at: int) -> ServiceRecord:
    trial = service.trial
    moves = trial and trial.ladder[at].traffic != trial.rung.traffic
    return service.with_trial(at=at, has_passed=False, is_stuck=False, **({"routed": None} if moves else {}))


def succeeded(service: ServiceRecord) -> ServiceRecord:
    """Once its revision serves, on the cluster that has the traffic."""
    service = operation.done(service).without_trial().with_state(active_config={}, active_options={})
    return with_outcome(service, "succeeded") if outcome_of(service) else service


def selected_by(serve_service: Json | None) -> str:
    return str(serve_service["spec"]["selector"].get(CLUSTER, "")) if serve_service else ""


def following_the_traffic(
    service: ServiceRecord, selected: str, clusters: Mapping[str, ClusterRecord], now: float
) -> ServiceRecord:
    """A driver may have moved the traffic and not stored that. A trial is stored first, and the Service follows it."""
    state = service.state
    if state.trial or selected == state.active or selected not in clusters or clusters[selected].deleting:
        return service
    moved = state.promoting(selected, now, service.deletion_delay)
    if selected == state.target:
        return succeeded(service.with_clusters(moved))
    # An edit has overtaken the move, so the traffic has to move once more.
    return service.with_clusters(moved.aiming_at(state.target or selected)).with_state(active_config={})
