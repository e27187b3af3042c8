"""Tells a RayService's clusters what exposes their dashboard, which their own spec does not show."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..._common.objects import Json
from ..._manifest.raycluster.images import running_release
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.open_dashboard import is_open, is_reached_from_outside, refusal
from ..._manifest.rayservice.spec import CLUSTER_CONFIG
from ..._render.other_documents import exposing_document
from ..._render.service_endpoints import configured_cluster, stable_service_names
from ..._store.rayservice import ServiceRecord


def with_exposure_noted(service: ServiceRecord, others: Sequence[Json]) -> ServiceRecord:
    """A document that has left the file is still there, so it goes on counting."""
    noted = service.state.settings.get("exposed_by")
    head_service = stable_service_names(service.document)[0]
    document = exposing_document(configured_cluster(service.document), head_service, others)
    exposure = _exposing_field(service) or document or (noted if noted in service.state.others else "")
    return service.with_settings(exposed_by=exposure)


def refuse_to_open(live: ServiceRecord, service: ServiceRecord, active: ClusterSpec) -> None:
    """For an edit that leaves the active cluster running."""
    exposure = service.state.settings.get("exposed_by", "")
    spec = dataclasses.replace(active, settings=dataclasses.replace(active.settings, exposed_by=exposure))
    is_new = exposure and not _exposing_field(live) and exposure not in live.state.others
    if is_new and is_open(spec) and running_release(spec):
        raise refusal(spec)


def _exposing_field(service: ServiceRecord) -> str:
    written = service.cluster_fields()["headGroupSpec"].get("headService", {}).get("spec", {})
    return f"{CLUSTER_CONFIG}.headGroupSpec.headService" if is_reached_from_outside(written) else ""
