"""A RayService's edit that goes back to an earlier revision."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._engine.context import Context
from ..._engine.revisions import CONFIG_MAPS
from ..._kube.resources import CONFIG_MAP
from ..._store.history import Revision, outcome_of
from ..._store.rayservice import ServiceRecord
from ..owner.edit import OwnerChange
from ..raycluster.status.compute import holds
from .code.config_maps import config_maps_of, digest_of
from .observe import own_clusters
from .release.begin import full_sizes


def going_back(context: Context, change: OwnerChange, live: ServiceRecord, revision: Revision) -> OwnerChange:
    settings = {
        key: value for key, value in revision.settings.items() if value is not None or key in live.state.settings
    }
    others, digests = config_maps_of(context.client, live, revision.number), settings.pop(CONFIG_MAPS, {})
    if outcome_of(live, revision.number) == "failed":
        _require_code(context, revision, digests, others)
    return dataclasses.replace(
        change,
        document=_with_present_counts(context, live, revision.document),
        others=others,
        settings={**settings, **change.settings},
    )


def is_rolling(service: ServiceRecord) -> bool:
    state = service.state
    return bool(state.pending or state.retired or state.trial or not holds(service.status, "Ready"))


def resumes_a_failure(service: ServiceRecord) -> bool:
    """After a suspension there would be no old version to compare it with, or to go back to."""
    has_served = "succeeded" in service.state.outcomes.values()
    return bool(service.spec.get("suspend")) and outcome_of(service) == "failed" and has_served


def _require_code(context: Context, revision: Revision, digests: Json, restored: Sequence[Json]) -> None:
    """Only the contents of a version that has served are kept."""
    by_name = {document["metadata"]["name"]: document for document in restored}
    for name, digest in digests.items():
        if digest_of(by_name.get(name) or context.client.get(CONFIG_MAP, name) or {}) != digest:
            raise RayOpsError(
                f"Revision {revision.number} was withdrawn, and its contents of ConfigMap {name} with it. Nothing was "
                "changed. Deploy its manifest instead."
            )


def _with_present_counts(context: Context, live: ServiceRecord, document: Json) -> Json:
    """They are written down, since after a suspension there is no cluster to take them from."""
    sizes, document = full_sizes(live, own_clusters(context, live)), copy.deepcopy(document)
    written = {group["groupName"]: group.get("replicas") for group in live.cluster_fields().get("workerGroupSpecs", ())}
    for group in document["spec"]["rayClusterConfig"].get("workerGroupSpecs", ()):
        name = group["groupName"]
        if written.get(name) is not None:
            count = sizes[name][1] if name in sizes else written[name]
            group["replicas"] = min(max(count, group.get("minReplicas", 0)), group.get("maxReplicas", count))
    return document
