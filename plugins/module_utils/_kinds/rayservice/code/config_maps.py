"""Code in a ConfigMap of the service's own file. A change needs a new cluster, and going back restores the contents."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...._common.objects import Json, Ref
from ...._engine.context import Context
from ...._engine.objects.fields import FIELDS
from ...._engine.objects.live import try_object, write_objects
from ...._engine.objects.others import plan_others
from ...._engine.objects.plan import ObjectChange
from ...._engine.revisions import CONFIG_MAPS
from ...._engine.step import Preview, Step
from ...._kube.client import Client
from ...._kube.resources import CONFIG_MAP
from ...._manifest.raycluster.model import Settings, cluster_spec
from ...._store.encoding import compact
from ...._store.history import current_revision
from ...._store.raycluster import ClusterRecord
from ...._store.rayservice import ServiceRecord
from ...._store.service_code import as_of, contents_of, last_revision_of, list_copies, render_copy
from ...raycluster.observe.config import sources_read, stale_sources, with_config
from .packages import oldest_revision

if TYPE_CHECKING:
    from ..kind import ServiceKind


class CodeChange(NamedTuple):
    #: By cluster, the ConfigMaps that its Pods started with an older value of.
    stale: dict[str, list[str]]
    #: With digests that make the change a revision.
    settings: Json


def find_code_change(
    context: Context, live: ServiceRecord, clusters: Mapping[str, ClusterRecord], others: Sequence[Json]
) -> CodeChange:
    client = context.client
    own = {
        f"ConfigMap {other['metadata']['name']}": other
        for other in others
        if other["kind"] == "ConfigMap" and other["metadata"].get("namespace") in (None, client.namespace)
    }
    stale = {}
    for name, cluster in clusters.items() if own else ():
        # First as they are, since a record of an earlier release has no digests to compare with.
        record = with_config(client, with_config(client, cluster), others)
        titles = {title for pod in context.pods(name).pods.values() for title in stale_sources(record, pod)}
        stale[name] = sorted(titles & own.keys())
    changed = {title for titles in stale.values() for title in titles}
    if live.uid and not clusters:
        # No Pod can be stale during a suspension.
        read = sources_read(cluster_spec({**live.document, "spec": live.cluster_fields()}, Settings())) & own.keys()
        changed = {
            f"ConfigMap {one.ref.name}" for one in plan_others(client, [own[title] for title in read]) if one.live
        }
    noted = dict(live.state.settings.get(CONFIG_MAPS, {}))
    for title, other in own.items():
        if title in changed or other["metadata"]["name"] in noted:
            noted[other["metadata"]["name"]] = digest_of(other)
    return CodeChange({name: titles for name, titles in stale.items() if titles}, {CONFIG_MAPS: noted} if noted else {})


def digest_of(config_map: Json) -> str:
    return hashlib.sha256(compact(contents_of(config_map)).encode()).hexdigest()[:10]


def plan_copies(
    client: Client, service: ServiceRecord, live: ServiceRecord, others: Sequence[ObjectChange]
) -> list[ObjectChange]:
    """Before `others` are written. The first copy for a revision stays, since only that is of the code that served."""
    noted = service.state.settings.get(CONFIG_MAPS, {})
    if not noted:
        return []
    copies, served = list_copies(client, live), service.state.active_options.get("revision")
    changed = [one.live for one in others if one.live and one.ref.kind == "ConfigMap" and one.ref.name in noted]
    wanted = [render_copy(live, original, served or current_revision(live).number) for original in changed]
    new = [ObjectChange("create", Ref.of(copy), copy) for copy in wanted if Ref.of(copy).name not in _names(copies)]
    for change in new:
        try_object(client, change)
    unused = [copy for copy in copies if last_revision_of(copy) < oldest_revision(live)]
    return [
        *(ObjectChange("delete", Ref("v1", "ConfigMap", name), {}, copy) for name, copy in _names(unused).items()),
        *new,
    ]


def config_maps_of(client: Client, service: ServiceRecord, revision: int) -> tuple[Json, ...]:
    """As documents, those that have changed since that revision."""
    documents = []
    earlier = as_of(list_copies(client, service), revision) if CONFIG_MAPS in service.state.settings else {}
    for name, contents in earlier.items():
        live = (client.get(CONFIG_MAP, name) or {}).get("metadata", {})
        annotations = {key: value for key, value in live.get("annotations", {}).items() if key != FIELDS}
        metadata = {"name": name, "labels": live.get("labels", {}), "annotations": annotations}
        documents.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **contents})
    return tuple(documents)


class RestoreConfigMaps(Step):
    """Or the next Pod of the old cluster would load the code that has failed."""

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        for change in self._changes(kind):
            kind.context.log.add_object(change)

    def apply(self, kind: ServiceKind) -> None:
        if changes := self._changes(kind):
            write_objects(kind.lock(), changes, kind.context.log)

    def _changes(self, kind: ServiceKind) -> list[ObjectChange]:
        revision = kind.record.state.active_options["revision"]
        return plan_others(kind.client, config_maps_of(kind.client, kind.record, revision))


def _names(copies: Sequence[Json]) -> dict[str, Json]:
    return {copy["metadata"]["name"]: copy for copy in copies}
