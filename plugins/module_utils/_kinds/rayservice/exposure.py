"""Tells a RayService's clusters what exposes their dashboard, which their own spec does not show."""

from __future__ import annotations

import dataclasses

from ..._manifest.raycluster.images import running_release
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.open_dashboard import is_open, is_reached_from_outside, refusal
from ..._manifest.rayservice.spec import CLUSTER_CONFIG
from ..._store.rayservice import ServiceRecord

_FIELD = f"{CLUSTER_CONFIG}.headGroupSpec.headService"


def with_exposing_field_noted(service: ServiceRecord) -> ServiceRecord:
    noted = service.state.settings.get("exposed_by")
    return service.with_settings(exposed_by=_exposing_field(service) or (noted != _FIELD and noted))


def refuse_to_open(live: ServiceRecord, service: ServiceRecord, active: ClusterSpec) -> None:
    """For an edit that leaves the active cluster running."""
    exposure = service.state.settings.get("exposed_by", "")
    spec = dataclasses.replace(active, settings=dataclasses.replace(active.settings, exposed_by=exposure))
    is_new = exposure and not _exposing_field(live) and exposure not in live.state.others
    if is_new and is_open(spec) and running_release(spec):
        raise refusal(spec)


def _exposing_field(service: ServiceRecord) -> str:
    written = service.cluster_fields()["headGroupSpec"].get("headService", {}).get("spec", {})
    return _FIELD if is_reached_from_outside(written) else ""
