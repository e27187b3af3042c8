"""Plans an assignment, with its Role and what it changes in the keeper's installation."""

from __future__ import annotations

import hashlib

from .._common.errors import RayOpsError
from .._common.objects import MANAGER, Json, Ref
from .._engine.context import Duty
from .._engine.objects.live import read_objects
from .._engine.objects.plan import ObjectChange, plan_objects, with_owners
from .._kinds.raycluster.edit.changes import ClusterChange
from .._kinds.raycluster.edit.surroundings import with_platform
from .._kinds.raycluster.kueue.entry import has_kueue, with_safe_record_kind
from .._kinds.raycluster.plan.desired import desired_objects
from .._kinds.rayservice.release.gateway import may_write_routes
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP, DEPLOYMENT
from .._ray.pods import PodIndex
from .._render.objects.gateway import render_gateway
from .._render.objects.keeper_rights import (
    KEEPER,
    render_owner_rights,
    rule_to_hold,
    rules_for_new_records,
    rules_for_one_job,
    rules_to_build,
    rules_to_submit,
)
from .._render.objects.redis_cleanup import render_redis_cleanup
from .._store.assignment import ASSIGNMENT_LABEL, Assignment, assignment_ref, decode_assignment, list_assignments
from .._store.code import code_ref
from .._store.encoding import compact
from .._store.kuberay import KubeRayCluster, read_cluster
from .._store.placeholders import without_digests
from .._store.raycluster import ClusterRecord
from .._store.raycronjob import CronRecord
from .._store.rayservice import ServiceRecord
from .._store.record import IN_RAYCLUSTER, Record, withheld_name
from .._store.records import list_records
from .deployment import like_head
from .install import head_pods, keeper_owners, plan_keeper, read_installation, refuse_another_account


def plan_assignment(client: Client, owner: Record, duty: Duty | None) -> list[ObjectChange] | None:
    """A new assignment comes first, and the rest has to be planned again once it has a UID."""
    ref = assignment_ref(owner.KIND, owner.name)
    live = client.get(CONFIG_MAP, ref.name)
    is_ours = bool(live and ASSIGNMENT_LABEL in live["metadata"].get("labels", {}))
    if not duty and not is_ours:
        return []
    if live and not is_ours:
        raise RayOpsError(f"ConfigMap {ref.name} was not made by {MANAGER}, whose keeper needs that name. Remove it.")
    forbidden: set[Ref] = set()
    rights = read_objects(client, map(Ref.of, render_owner_rights(ref.name, ())), forbidden=forbidden)
    installation = read_installation(client)
    clusters = list_records(client, ClusterRecord)
    others = [one for one in list_assignments(client) if one.ref != ref]
    if not duty:
        shared = plan_keeper(client, keeper_owners(clusters, others), installation)
        # The assignment goes before its Role, without which the keeper could not end it.
        return [*shared, *plan_objects((), {ref: live or {}}), *plan_objects((), rights)]
    cluster, has_account = _cluster_of(client, owner, duty), bool(owner.state.keeper.get("service_account"))
    if not cluster or (forbidden and not live and not has_account):
        return None
    assignment = _assignment(client, owner, cluster, duty, live)
    owners = keeper_owners(clusters, [*others, assignment])
    refuse_another_account(ref, owners)
    # A retired cluster may have objects that the manifest no longer asks for.
    earlier = [rule for obj in rights.values() for rule in obj.get("rules") or ()]
    roles = (
        [] if forbidden or has_account else render_owner_rights(ref.name, [*earlier, *_rules(client, owner, cluster)])
    )
    metadata = {"name": ref.name, "labels": {**owner.labels(), ASSIGNMENT_LABEL: owner.KIND.lower()}}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": assignment.data()}
    desired = [
        with_owners(config_map, owner.owner_references()),
        *(with_owners(role, [ref.as_owner(live["metadata"]["uid"])] if live else []) for role in roles),
    ]
    own = plan_objects(desired, {**({ref: live} if live else {}), **rights})
    return [*own, *plan_keeper(client, owners, installation)]


def _cluster_of(client: Client, owner: Record, duty: Duty) -> ClusterRecord | None:
    """The selected cluster, or one like those that the owner makes."""
    if owner.selected_cluster:
        return read_cluster(client, owner.selected_cluster)
    document = owner.child_document("RayCluster", f"{owner.name}-00000", owner.cluster_fields())
    cluster = (
        ClusterChange(document, owner.state.settings, keeper={"enabled": True, "with_owner": True})
        .apply(None, PodIndex({}))
        .record
    )
    return with_platform(client, with_safe_record_kind(client, None, cluster, duty.record))


def _assignment(client: Client, owner: Record, cluster: ClusterRecord, duty: Duty, live: Json | None) -> Assignment:
    intent = without_digests(owner).intent()
    edition = hashlib.sha256(compact({"of": [intent, owner.state.keeper]}).encode()).hexdigest()[:12]
    earlier = decode_assignment(live) if live else None
    # A queue label changes no edition, but rules out a RayCluster record.
    changes_record = earlier and earlier.record == "custom_resource" and cluster.holder != IN_RAYCLUSTER
    if earlier and earlier.edition == edition and not (changes_record and has_kueue(client)):
        return earlier
    return Assignment(
        owner.KIND,
        owner.name,
        edition,
        {key: owner.state.keeper[key] for key in ("image", "service_account") if owner.state.keeper.get(key)},
        earlier.like_head if earlier and _has_worked(client, earlier) else like_head(cluster.spec.head),
        bool(earlier and earlier.needs_api) or cluster.spec.settings.autoscaler_via_keeper,
        "custom_resource" if cluster.holder == IN_RAYCLUSTER else "configmap",
        duty.timeout,
        live["metadata"] if live else {},
    )


def _has_worked(client: Client, earlier: Assignment) -> bool:
    """Then the keeper stays on that image, also while it restarts: the manifest's new one is yet to prove itself."""
    if (client.get(DEPLOYMENT, KEEPER) or {}).get("status", {}).get("readyReplicas"):
        return True
    return any(pod.ready and pod.image == earlier.like_head["container"]["image"] for pod in head_pods(client))


def _rules(client: Client, owner: Record, cluster: ClusterRecord) -> list[Json]:
    is_raycluster = cluster.holder == IN_RAYCLUSTER
    if owner.selected_cluster:
        resumes, withheld = not isinstance(cluster, KubeRayCluster), withheld_name(cluster.KIND, cluster.name)
        rules = rules_to_submit(cluster.spec, withheld, is_raycluster=is_raycluster, resumes=resumes)
        if isinstance(owner, CronRecord):
            return [*rules, *rules_for_new_records()]
        # Earlier releases stored the code in a ConfigMap of the same name.
        code = code_ref(owner).name
        config_maps = [owner.ref.name, code, assignment_ref(owner.KIND, owner.name).name]
        secrets = [code, withheld_name(owner.KIND, owner.name)]
        return [*rules, *rules_for_one_job(config_maps, secrets), rule_to_hold(owner.ref.name)]
    objects = [*desired_objects(cluster), *filter(None, [render_redis_cleanup(cluster.spec)])]
    if isinstance(owner, ServiceRecord) and owner.state.gateway_class and may_write_routes(client):
        objects += render_gateway(owner.document, owner.state.gateway_class, 0, {})
    return rules_to_build(objects, is_raycluster=is_raycluster)
