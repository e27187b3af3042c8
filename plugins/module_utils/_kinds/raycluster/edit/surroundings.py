"""The settings that a run learns from the Kubernetes cluster and the file. Stored, they serve the keeper too."""

from __future__ import annotations

from collections.abc import Sequence

from ...._common.objects import Json, Ref, owner_uid
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import LIMIT_RANGE
from ...._manifest.raycluster.model import HOLDS_TOKEN, LACKS_TOKEN, ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL
from ...._render.auth import TOKEN_KEY, render_token_secret
from ...._render.pod.secret_names import secret_names
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_RAYCLUSTER
from ..observe.snapshot import Snapshot
from ..plan.objects import is_owned

_BOUNDS = ("min", "max", "maxLimitRequestRatio")


def with_platform(client: Client, record: ClusterRecord) -> ClusterRecord:
    """Only what this spec turns on is asked for."""
    spec = record.spec
    if spec.raw["headGroupSpec"].get("enableIngress") or spec.raw.get("networkPolicy"):
        record = record.with_settings(openshift=is_openshift(client))
    record = record.with_settings(karpenter=bool(spec.settings.avoided_nodes) and has_karpenter(client))
    adds_containers = spec.autoscaling or spec.fault_tolerant or spec.raw.get("historyServerOptions")
    limits = read_limit_ranges(client) if adds_containers else None
    return record if limits is None else record.with_settings(limit_ranges=limits)


def gang_warnings(record: ClusterRecord) -> list[str]:
    """KAI sizes a gang by the Pods' topmost owner, and knows what to make of a RayCluster but not of a ConfigMap."""
    spec, owner = record.spec, record.spec.labels.get(ORIGIN_KIND_LABEL)
    if spec.settings.batch_scheduler != "kai-scheduler" or not spec.groups:
        return []
    if record.holder == IN_RAYCLUSTER and not owner:
        return []
    name = spec.labels.get(ORIGIN_NAME_LABEL, spec.name)
    advice = "Use Kueue or another batch_scheduler" if owner else "Deploy a new cluster with record: custom_resource"
    return [
        f"batch_scheduler: KAI forms no gang for {owner or 'RayCluster'} {name}, whose record is a ConfigMap, so it "
        f"places each Pod by itself. {advice} to have them start together."
    ]


def is_openshift(client: Client) -> bool:
    return bool(client.served("route.openshift.io/v1"))


def has_karpenter(client: Client) -> bool:
    return bool(client.served("karpenter.sh/v1"))


def read_limit_ranges(client: Client) -> list[Json] | None:
    """The items that bound a container or a Pod; None without the right to read them."""
    try:
        ranges: list[Json] = client.list_all(LIMIT_RANGE, lambda found: found["spec"])[0]
    except ApiError as error:
        if not error.is_permission:
            raise
        return None
    items = [item for spec in ranges for item in spec.get("limits") or () if item["type"] in ("Container", "Pod")]
    return [{key: item[key] for key in ("type", *_BOUNDS) if key in item} for item in items if item.keys() & _BOUNDS]


def with_namesake_secret(snapshot: Snapshot, others: Sequence[Json]) -> ClusterRecord:
    """The token's Secret gives way to one of the same name that the file brings, or that the manifest's Pods read."""
    record, spec = snapshot.record, snapshot.record.spec
    ref = Ref("v1", "Secret", spec.name)
    live = snapshot.objects.get(ref)
    is_generated = live and (owner_uid(live) or is_owned(live, snapshot))
    if spec.settings.namesake_secret or not render_token_secret(spec) or is_generated:
        return record
    found = [
        other
        for other in others
        if Ref.of(other) == ref and other["metadata"].get("namespace", "") in ("", spec.namespace)
    ]
    if live and (found or any(spec.name in secret_names(group.pod_spec) for group in (spec.head, *spec.groups))):
        found.append(live)
    if not found:
        return record
    holds = any(TOKEN_KEY in secret.get(section, {}) for secret in found for section in ("data", "stringData"))
    return record.with_settings(namesake_secret=HOLDS_TOKEN if holds else LACKS_TOKEN)
