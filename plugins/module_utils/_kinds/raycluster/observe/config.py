"""Finds the Pods that started with an older value of a Secret or a ConfigMap.

The record notes a digest of what each group reads, and when it last changed. A Pod notes the digest that the record had
when it was made, so the keeper needs no right to Secrets. A Secret's digest is keyed with its UID, which only those who
may read the Secret can see.
"""

from __future__ import annotations

import hmac
import json
from collections.abc import Iterable, Iterator, Sequence

from ...._common.clock import parse_time
from ...._common.objects import Json
from ...._common.words import listed
from ...._engine.objects.fields import merge_patch
from ...._engine.objects.others import as_stored
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.parallel import in_parallel
from ...._kube.resources import CONFIG_MAP, SECRET
from ...._manifest.raycluster.auth import named_secret
from ...._manifest.raycluster.model import ClusterSpec, GroupSpec
from ...._ray.pods import Pod
from ...._render.auth import TOKEN_KEY
from ...._render.pod.containers import all_containers
from ...._store.raycluster import ClusterRecord

#: Stands for every key of an object.
_ALL = ""
_DIGEST_LENGTH = 10
_DATA = ("data", "binaryData")


def with_config(client: Client, record: ClusterRecord, others: Sequence[Json] = ()) -> ClusterRecord:
    """With the digests as they are, or will be once the manifest's `others` are applied."""
    spec = record.spec
    reads = {group.name: _reads(spec, group) for group in (spec.head, *spec.groups)}
    titles = sorted({title for of_group in reads.values() for title in of_group})
    sources = dict(zip(titles, in_parallel(lambda title: _source(client, title, others), titles)))
    config = {
        name: {
            title: noted
            for title, keys in of_group.items()
            if (noted := _noted(sources[title], keys, record.state.config.get(name, {}).get(title)))
        }
        for name, of_group in reads.items()
    }
    return record.with_state(config={name: noted for name, noted in config.items() if noted})


def config_note(record: ClusterRecord, group: str) -> str:
    """For a new Pod."""
    return ",".join(sorted(digest for digest, *_ in record.state.config.get(group, {}).values()))


def stale_sources(record: ClusterRecord, pod: Pod) -> list[str]:
    """A Pod that was made after the change has the new value, whatever its maker knew."""
    noted = {} if pod.terminating else record.state.config.get(pod.group, {})
    return [title for title, (digest, since, _) in noted.items() if pod.created <= since and digest not in pod.config]


def describe_stale(record: ClusterRecord, pods: Iterable[Pod]) -> str:
    stale = {pod.name: sources for pod in pods if (sources := stale_sources(record, pod))}
    sources = sorted({title for titles in stale.values() for title in titles})
    return f"Pod {listed(sorted(stale), 10)} started with an older value of {listed(sources)}" if stale else ""


def config_stamps(record: ClusterRecord, pods: Iterable[Pod], *, with_head: bool) -> Json:
    """Settings that replace the stale Pods' groups."""
    groups = {pod.group for pod in pods if stale_sources(record, pod) and (with_head or not pod.is_head)}
    stamps = {name: config_note(record, name) for name in groups}
    return {"config_stamps": {**(record.spec.settings.config_stamps or {}), **stamps}} if stamps else {}


def _noted(source: Json | None, keys: set[str], before: list[object] | None) -> list[object] | None:
    """The digest, when the value changed, and a digest of which keys are read."""
    if not source:
        return before
    data = {**source.get("binaryData", {}), **source.get("data", {})}
    read = data if _ALL in keys else {key: data.get(key) for key in keys}
    secret = source["metadata"].get("uid", "") if source["kind"] == "Secret" else ""
    digest, which = (
        hmac.new(salt.encode(), json.dumps(value, sort_keys=True).encode(), "sha256").hexdigest()[:_DIGEST_LENGTH]
        for salt, value in ((secret, read), ("", sorted(keys)))
    )
    if not before or before[2] != which:
        return [digest, 0, which]
    written = max((parse_time(entry.get("time")) for entry in source["metadata"].get("managedFields", ())), default=0)
    return before if before[0] == digest else [digest, int(written or source["read at"]), which]


def _source(client: Client, title: str, others: Sequence[Json]) -> Json | None:
    kind, name = title.split(" ", 1)
    try:
        live = client.get(SECRET if kind == "Secret" else CONFIG_MAP, name)
    except ApiError as error:
        if not error.is_permission:
            raise
        return None
    if not live:
        return None
    here = (None, client.namespace)
    for other in map(as_stored, others):
        if (other["kind"], other["metadata"]["name"]) == (kind, name) and other["metadata"].get("namespace") in here:
            patch = merge_patch(other, live)
            coming = {key: _patched(live.get(key, {}), patch.get(key, {})) for key in _DATA}
            if any(data != live.get(key, {}) for key, data in coming.items()):
                live = {**live, **coming, "metadata": {"uid": live["metadata"]["uid"]}}
    return {**live, "read at": client.now()}


def _patched(data: Json, patch: Json | None) -> Json:
    return {} if patch is None else {key: value for key, value in {**data, **patch}.items() if value is not None}


def sources_read(spec: ClusterSpec) -> set[str]:
    return {title for group in (spec.head, *spec.groups) for title in _reads(spec, group)}


def _reads(spec: ClusterSpec, group: GroupSpec) -> dict[str, set[str]]:
    reads: dict[str, set[str]] = {f"Secret {named_secret(spec)}": {TOKEN_KEY}} if named_secret(spec) else {}
    for kind, reference in _references(group.pod_spec):
        name = reference.get("name") or reference.get("secretName")
        keys = [item.get("key", _ALL) for item in reference.get("items") or [reference]]
        if name:
            reads.setdefault(f"{kind} {name}", set()).update(keys)
    return reads


def _references(pod_spec: Json) -> Iterator[tuple[str, Json]]:
    holders = [*pod_spec.get("volumes", ())]
    holders += [source for volume in list(holders) for source in volume.get("projected", {}).get("sources") or ()]
    for container in all_containers(pod_spec):
        holders += [
            *container.get("envFrom", ()),
            *(variable.get("valueFrom", {}) for variable in container.get("env", ())),
        ]
    for holder in holders:
        for kind, field in (("Secret", "secret"), ("ConfigMap", "configMap")):
            yield from ((kind, holder[key]) for key in (field, f"{field}Ref", f"{field}KeyRef") if holder.get(key))
