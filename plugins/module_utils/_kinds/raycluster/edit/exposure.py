"""Turns the token on for a dashboard that is exposed, where that restarts nothing."""

from __future__ import annotations

from collections.abc import Sequence

from ...._common.objects import Json
from ...._manifest.raycluster.images import running_release
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, Settings, cluster_spec
from ...._manifest.raycluster.open_dashboard import can_have_a_token, exposing_field, is_open, refusal, warning
from ...._render.names import default_head_service_name, head_service_name
from ...._render.objects.other_documents import exposing_document, title_of
from ...._store.raycluster import ClusterRecord
from ...._store.record import AnyRecord


def with_exposure_noted(record: AnyRecord, others: Sequence[Json]) -> AnyRecord:
    """What was noted stays unless the file has that document, since one that has left the file is not deleted."""
    fields = record.cluster_fields() if others else None
    if not fields:
        return record
    spec, noted = cluster_spec({**record.document, "spec": fields}, Settings()), record.state.settings.get("exposed_by")
    head_service = head_service_name(spec) if isinstance(record, ClusterRecord) else default_head_service_name(spec)
    is_judged_anew = any(title_of(other) == noted for other in others)
    return record.with_settings(
        exposed_by=exposing_document(spec, head_service, others) or (not is_judged_anew and noted)
    )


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
    is_known = ORIGIN_KIND_LABEL in spec.labels or spec.settings.exposed_by in live.state.others
    return is_known and not exposing_field(spec) and not live.spec.settings.exposed_by
