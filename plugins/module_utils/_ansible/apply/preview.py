"""Previews all of a repository's parts, from a few lists that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from ..._common.errors import RayOpsError
from ..._engine.context import Context
from ..._engine.objects.plan import ObjectChange
from ..._keeper.install import plan_keeper_with
from ..._kube.client import Client
from ..._kube.parallel import in_parallel
from ..._kube.quota import quota_problems, read_quotas
from ..._kube.snapshot import SnapshotClient
from ..._ray.pod_cache import PodCache, pods_by_cluster
from ..._store.raycluster import ClusterRecord
from ..._store.record import Record
from ..._store.records import read_record
from ..session import Session
from .part import Outcome, Part, run_part


def preview_parts(session: Session, client: SnapshotClient, parts: Sequence[Part]) -> list[Outcome]:
    """Clusters come first, since a job on one that is yet to come up cannot be planned in full."""

    def preview(coming: frozenset[str], part: Part) -> Outcome:
        return run_part(session, part, client, check_mode=True, adapt=partial(_share, client, coming))

    clusters = in_parallel(partial(preview, frozenset()), [part for part in parts if part.ref.kind == "RayCluster"])
    coming = frozenset(one.part.ref.name for one in clusters if one.error or _gets_a_head(one))
    return [
        *clusters,
        *in_parallel(partial(preview, coming), [part for part in parts if part.ref.kind != "RayCluster"]),
    ]


def check_quota(client: Client, outcomes: Sequence[Outcome]) -> None:
    """What one cluster gives up is not counted on, since they change side by side."""
    needs = [
        pods
        for outcome in outcomes
        for pods in outcome.plan.new_pods.values()
        if any(count > 0 for count in pods.values())
    ]
    if len(needs) < 2:
        return
    together: Counter[str] = Counter()
    for pods in needs:
        together.update(pods)
    if problems := quota_problems(read_quotas(client), [together]):
        raise RayOpsError(
            f"Together, these manifests would exceed the quota of namespace {client.namespace}: {'; '.join(problems)}. "
            "Nothing was changed. Ask for a larger ResourceQuota, or lower the replicas or their resources."
        )


def _gets_a_head(outcome: Outcome) -> bool:
    return any((action["verb"], action["group"]) == ("create", "headgroup") for action in outcome.actions)


def _share(client: SnapshotClient, coming: frozenset[str], context: Context) -> None:
    def pods(cluster: str) -> PodCache:
        cache = PodCache(client, cluster)
        cache.pods = {pod.uid: pod for pod in client.once("pods", partial(pods_by_cluster, client)).get(cluster, ())}
        return cache

    def plan_keeper(asker: Client, record: Record) -> Sequence[ObjectChange]:
        """It reads every record, and is the same for each cluster that stays as it is stored."""
        stored = None if record.deleting else read_record(asker, ClusterRecord, record.name)
        if not stored or (stored.document, stored.state.keeper) != (record.document, record.state.keeper):
            return plan_keeper_with(asker, record)
        return client.once("keeper", partial(plan_keeper_with, asker, record))

    context.pods, context.plan_keeper, context.coming_clusters = pods, plan_keeper, coming
