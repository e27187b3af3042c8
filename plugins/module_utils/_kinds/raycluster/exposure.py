"""Turns the token on for a dashboard that is exposed, where that restarts nothing."""

from __future__ import annotations

from collections.abc import Sequence

from ..._common.objects import Json
from ..._manifest.raycluster.images import running_release
from ..._manifest.raycluster.open_dashboard import can_have_a_token, exposing_field, is_open, refusal, warning
from ..._render.names import head_service_name
from ..._render.other_documents import exposing_document
from ..._store.raycluster import ClusterRecord


def with_exposure_noted(record: ClusterRecord, others: Sequence[Json]) -> ClusterRecord:
    """A document that has left the file is still there, so it goes on counting."""
    document = exposing_document(record.spec, head_service_name(record.spec), others) if others else ""
    return record.with_settings(exposed_by=document) if document else record


def with_guarded_dashboard(
    live: ClusterRecord | None, target: ClusterRecord, warnings: list[str], *, has_pods: bool
) -> ClusterRecord:
    spec = target.spec
    if not is_open(spec):
        return target
    if can_have_a_token(spec) and not has_pods:
        if not running_release(spec):
            warnings.append(
                "spec.rayVersion: is missing, and the dashboard is exposed. Its token is turned on, which a Ray before "
                "2.52 ignores. Give the version."
            )
        return target.with_settings(implied_token=True)
    was_open = target.state.takeover or (live and (is_open(live.spec) or _was_exposed_from_outside(live, target)))
    if not was_open and running_release(spec):
        raise refusal(spec)
    warnings.append(warning(spec))
    return target


def _was_exposed_from_outside(live: ClusterRecord, target: ClusterRecord) -> bool:
    """An earlier release did not note that. A RayService refuses for itself what it would newly expose."""
    spec = target.spec
    is_known = spec.serves or spec.settings.exposed_by in live.state.others
    return is_known and not exposing_field(spec) and not live.spec.settings.exposed_by
