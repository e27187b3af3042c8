"""The module ray_evacuate."""

from __future__ import annotations

import dataclasses
import re

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import listed
from .._engine.context import Context, no_changes, no_cluster_to_change
from .._kinds.raycluster.edit.propose import Request
from .._kinds.raycluster.edit.restart import Evacuation
from .._kinds.raycluster.edit.surroundings import has_karpenter
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.status.read import read_clusters
from .clusters import converged, waiting
from .options import policy_from
from .session import Session

_NODE_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def ray_evacuate(session: Session) -> Json:
    params = session.params
    nodes, freed = _node_names(params, "nodes"), _node_names(params, "free_nodes")
    if both := sorted({*nodes} & {*freed}):
        raise RayOpsError(f"Node {listed(both)} is in both nodes and free_nodes. Take it out of one.")
    if params["nodes"] is None and not freed:
        raise RayOpsError("free_nodes is empty. Name the nodes to free, or give an empty list as nodes to free all.")
    context = session.connect(params["cluster"])
    context.plan_keeper = no_changes
    clusters = [one for one in read_clusters(context.client, params["cluster"]) if not one.record.deleting]
    if params["cluster"] and not clusters:
        raise no_cluster_to_change(context.client, params["cluster"])
    used = {pod.node for cluster in clusters for pod in cluster.pods}
    context.notes += [f"No Ray Pod is on node {node}." for node in nodes if node not in used]
    avoided = {node for cluster in clusters for node in cluster.record.spec.settings.avoided_nodes}
    context.warnings += [f"free_nodes: node {node} was not evacuated." for node in freed if node not in avoided]
    results, failures, diff = [], [], ""
    for cluster in clusters:
        try:
            results.append(_evacuate(session, context, cluster, Evacuation(nodes, freed, moves_head=False)))
        except RayOpsError as error:
            # One cluster's long task must not keep the others on the nodes.
            failures.append(str(error))
        diff, context.diff = diff + context.diff, ""
    context.diff = diff
    if failures:
        raise RayOpsError("\n".join(failures))
    if clusters and nodes and has_karpenter(context.client):
        context.warnings.append(f"Under Karpenter, only a cordon keeps new Pods off node {listed(nodes)}.")
    elif clusters and (nodes or freed) and (avoided := {*avoided, *nodes} - {*freed}):
        context.notes.append(f"New Pods keep off node {listed(sorted(avoided), 20)}. To end that, set free_nodes.")
    return {"clusters": results}


def _node_names(params: Json, option: str) -> list[str]:
    names = [name for entry in params[option] or () for name in entry.replace(",", " ").split()]
    for name in names:
        if not _NODE_NAME.fullmatch(name):
            raise RayOpsError(f"{option} has {name[:80]!r}, which is no node's name. See kubectl get pods -o wide.")
    return names


def _evacuate(session: Session, context: Context, cluster: Snapshot, evacuation: Evacuation) -> Json:
    record, head, nodes = cluster.record, cluster.pods.head, evacuation.nodes
    head_there = head if head and head.node in nodes else None
    moves_head = bool(head_there and session.params["allow_head_restart"])
    if head_there and not moves_head:
        context.warnings.append(
            f"The head of RayCluster {record.name}, {head_there.name}, stays on node {head_there.node}. To move it, "
            "set allow_head_restart. Without GCS fault tolerance, that ends the cluster's running work."
        )
    policy = policy_from(session.params, rolls=moves_head)
    if not moves_head:
        policy = dataclasses.replace(policy, groups=frozenset(group.name for group in record.spec.groups))
    edit = dataclasses.replace(evacuation, moves_head=moves_head).apply
    request = Request(edit, policy, allow_head_restart=moves_head, inherits=True, **waiting(session))
    workers = sorted(pod.name for pod in cluster.pods if pod.node in nodes and not pod.is_head)
    if not workers and not moves_head:
        request = dataclasses.replace(request, wait=False)
    converged(session, context, record.name, request)
    return {"name": record.name, "workers": workers, "head": head_there and head_there.name, "head_moved": moves_head}
