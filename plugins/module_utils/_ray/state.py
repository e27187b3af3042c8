"""Reads which nodes Ray has and what runs on them."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable
from typing import Optional, TypeVar
from urllib.parse import urlencode

from .._common.objects import Json
from .dashboard import Dashboard
from .nodes import Nodes, NodeWork, RayUnreachable, RayView, Work

_LIMIT = 10_000  # the most that Ray returns

Parsed = TypeVar("Parsed")
Recall = Callable[[Callable[[], Nodes], Callable[[str], Optional[list[str]]]], Nodes]


def listing(kind: str, state: str, predicate: str = "=", **more: str) -> str:
    query = {"filter_keys": "state", "filter_predicates": predicate, "filter_values": state, "limit": _LIMIT}
    return f"/api/v0/{kind}?{urlencode({**query, **more})}"


def ask_ray(dashboard: Dashboard | None, recall: Recall | None = None) -> RayView:
    """`recall` is given a way to list all nodes and one to ask for those at an address, and chooses."""

    def fetch(path: str) -> Json:
        if not dashboard:
            raise RayUnreachable("there is no head")
        answer: Json = dashboard.get_json(path)
        return answer

    def all_nodes() -> Nodes:
        # The dashboard caches this by URL, and a node that has just joined must not be missed.
        return parse_nodes(fetch(f"/nodes?view=summary&nocache=1&unique={secrets.token_hex(4)}"))

    def nodes_at(address: str) -> list[str] | None:
        # By default a node's name is its address, and GCS filters by name itself.
        query = urlencode({"filter_keys": "node_name", "filter_predicates": "=", "filter_values": address})
        result = fetch(f"{listing('nodes', 'ALIVE')}&{query}")["data"]["result"]
        return None if result["num_after_truncation"] >= _LIMIT else [node["node_id"] for node in result["result"]]

    def nodes() -> Nodes:
        return recall(all_nodes, nodes_at) if recall else all_nodes()

    def work() -> Work:
        return parse_work(
            tasks=fetch(listing("tasks", "RUNNING")),
            placement_groups=fetch(listing("placement_groups", "REMOVED", "!=", detail="true")),
            actors=fetch(listing("actors", "DEAD", "!=")),
        )

    return RayView(lambda: understood(nodes), lambda: understood(work))


def understood(read: Callable[[], Parsed]) -> Parsed:
    try:
        return read()
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise RayUnreachable(f"the dashboard's answer has an unknown form ({error!r})") from error


def parse_nodes(answer: Json) -> Nodes:
    live = [entry["raylet"] for entry in answer["data"]["summary"] if entry["raylet"].get("state") != "DEAD"]
    if not live:
        raise RayUnreachable("the dashboard lists no live node yet, not even the head")
    # Just after a container restart, a Pod's old node may still be listed beside its new one.
    live.sort(key=lambda raylet: int(raylet.get("startTimeMs", 0)))
    return Nodes(
        {raylet.get("instanceId") or raylet.get("nodeManagerHostname", ""): raylet["nodeId"] for raylet in live},
        sum(not raylet.get("instanceId") and not raylet.get("isHeadNode") for raylet in live),
        {raylet["nodeId"]: raylet.get("nodeName", "") for raylet in live},
    )


def parse_work(tasks: Json, actors: Json, placement_groups: Json) -> Work:
    lists = {"tasks": tasks, "actors": actors, "placement groups": placement_groups}
    results = {kind: answer["data"]["result"] for kind, answer in lists.items()}
    running: defaultdict[str, list[str]] = defaultdict(list)
    holders: defaultdict[str, list[str]] = defaultdict(list)
    serving: defaultdict[str, list[str]] = defaultdict(list)
    serve_groups = set()
    for task in results["tasks"]["result"]:
        # An actor's methods are accounted for by the actor.
        if task.get("type", "NORMAL_TASK") == "NORMAL_TASK":
            running[task.get("node_id")].append(f"task {task.get('name') or task['task_id']}")
    for actor in results["actors"]["result"]:
        kind, name = actor.get("class_name") or "", actor.get("name") or ""
        if kind.startswith("ServeReplica:") or name.startswith("SERVE_REPLICA::"):
            serving[actor.get("node_id")].append(f"Serve replica {kind.partition(':')[2] or name}")
            serve_groups.add(name)
        elif not (actor.get("ray_namespace") == "serve" and name.startswith("SERVE_")):
            holders[actor.get("node_id")].append(f"actor {kind} ({name or actor['actor_id']})")
    for group in results["placement groups"]["result"]:
        # Serve names a replica's placement group after the replica, and moves the two together.
        if group.get("name") not in serve_groups:
            for node_id in {bundle.get("node_id") for bundle in group.get("bundles") or ()}:
                holders[node_id].append(f"placement group {group.get('name') or group['placement_group_id']}")
    return Work(
        {
            node_id: NodeWork(tuple(running[node_id]), tuple(holders[node_id]), tuple(serving[node_id]))
            for node_id in {*running, *holders, *serving}
            if node_id
        },
        frozenset(kind for kind, result in results.items() if is_truncated(result)),
    )


def is_truncated(result: Json) -> bool:
    return bool(
        result.get("partial_failure_warning")
        or result["num_after_truncation"] < result["total"]
        or len(result["result"]) < result["num_filtered"]
        or len(result["result"]) >= _LIMIT
    )
