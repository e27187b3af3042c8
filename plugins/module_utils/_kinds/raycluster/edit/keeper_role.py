"""Which edits need more in the keeper's Role."""

from __future__ import annotations

from ...._store.raycluster import ClusterRecord
from ..steps.idle import leaves_more_than_objects


def needs_more_rights(live: ClusterRecord, target: ClusterRecord) -> bool:
    """For the keeper, whose Role a caller with `edit` has to leave as it is."""
    return bool(_features_with_rights(target) - _features_with_rights(live))


def _features_with_rights(record: ClusterRecord) -> set[str]:
    settings, by_default = record.spec.settings, record.state.keeper.get("by_default")
    features = {
        "autoscaler": settings.autoscaler_via_keeper,
        # Only an earlier release has written a Role that cannot patch Pods.
        "queue": settings.kueue and not by_default,
        "protection": settings.protect_from_drain,
        "lifetime": record.state.lifetime,
        "idleness": record.idle_seconds and by_default,
        "idle deletion": record.is_deleted_when_idle,
        "cleanup": record.is_deleted_when_idle and leaves_more_than_objects(record.spec),
    }
    return {name for name, is_on in features.items() if is_on}
