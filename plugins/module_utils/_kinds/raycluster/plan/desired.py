"""The generated objects that a record asks for, other than Pods."""

from __future__ import annotations

from collections.abc import Collection

from ...._common.objects import Json, Ref
from ...._kube.resources import LEASE
from ...._ray.pods import Pod
from ...._render.objects.generated import render_objects
from ...._render.objects.keeper_rights import render_cluster_rights
from ...._render.objects.redis_cleanup import render_redis_cleanup
from ...._render.objects.tls import tls_secret_names
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_RAYCLUSTER, withheld_name
from .protection import census_of

#: On an object that is left out when the caller has no right to its kind.
OPTIONAL = "rayops.k8s/optional"
#: On a claim that outlives the cluster, and therefore has no owner.
RETAIN = "rayops.k8s/retain"


def is_marked(obj: Json, annotation: str) -> bool:
    return bool(obj["metadata"].get("annotations", {}).get(annotation) == "true")


def desired_objects(record: ClusterRecord, pods: Collection[Pod] = (), now: float = 0.0) -> list[Json]:
    spec = record.spec
    addresses: dict[str, list[str]] = {"head": [], "worker": []}
    for pod in pods:
        if pod.ip and not pod.terminating and not pod.finished:
            addresses["head" if pod.is_head else "worker"].append(pod.ip)
    objects = render_objects(spec, {role: sorted(found) for role, found in addresses.items()}, census_of(pods, now))
    if record.has_keeper and not record.state.keeper.get("service_account") and not record.is_kept_with_its_owner:
        # First, so that the keeper can make the rest if the run dies.
        objects[:0] = render_cluster_rights(
            spec,
            objects,
            withheld_name(record.KIND, record.name),
            is_raycluster=record.holder == IN_RAYCLUSTER,
            may_end=bool(record.idle_seconds or record.state.lifetime),
        )
    return objects


def generated_refs(record: ClusterRecord) -> set[Ref]:
    """Every object that the cluster makes at some time, or has made for it, but its Pods."""
    objects = filter(None, [*desired_objects(record), render_redis_cleanup(record.spec)])
    return {
        record.ref,
        Ref(LEASE.api_version, LEASE.kind, record.lease_name),
        *map(Ref.of, objects),
        *(Ref("v1", "Secret", name) for name in tls_secret_names(record.spec)),
    }
