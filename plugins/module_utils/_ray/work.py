"""Reads what runs on each of Ray's nodes, and tells a user's work from Ray's own actors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from .._common.objects import Json
from .._render.ray_actors import LEFT_BY_LIBRARIES
from .listing import Fetch, Listing, list_actors, list_placement_groups, listing_path, node_summary, parse_listing
from .nodes import Actor, NodeWork, Work

_SERVE_CONTROLLER = ("serve", "SERVE_CONTROLLER_ACTOR")
_RESERVED = "reserved in placement groups"


def read_work(fetch: Fetch) -> Work:
    tasks, groups = parse_listing(fetch(listing_path("tasks", "RUNNING"))), list_placement_groups(fetch)
    usage = node_summary(fetch).get("nodeLogicalResources") if groups.is_cut else None
    return parse_work(tasks, list_actors(fetch), groups, usage)


def is_serve_replica(actor: Json) -> bool:
    return actor.get("ray_namespace") == "serve" and (actor.get("name") or "").startswith("SERVE_REPLICA::")


def parse_work(tasks: Listing, actors: Listing, groups: Listing, usage: Mapping[str, str] | None = None) -> Work:
    """`usage` is Ray's text on each node's resources. It makes up for placement groups that were not listed."""
    running: defaultdict[str, list[str]] = defaultdict(list)
    holders: defaultdict[str, list[str]] = defaultdict(list)
    replicas: defaultdict[str, list[Actor]] = defaultdict(list)
    leftovers: defaultdict[str, list[Actor]] = defaultdict(list)
    for task in tasks.rows:
        # An actor's methods are accounted for by the actor.
        if task.get("type", "NORMAL_TASK") == "NORMAL_TASK":
            running[task.get("node_id") or ""].append(f"task {task.get('name') or task['task_id']}")
    has_serve = False
    for row in actors.rows:
        node, actor = row.get("node_id") or "", Actor(row.get("ray_namespace") or "", row.get("name") or "")
        if is_serve_replica(row):
            replicas[node].append(actor)
        elif actor in LEFT_BY_LIBRARIES:
            leftovers[node].append(actor)
        elif actor == _SERVE_CONTROLLER:
            has_serve = True
        elif not (actor.namespace == "serve" and "SERVE_PROXY_ACTOR" in actor.name):
            holders[node].append(f"actor {row.get('class_name') or ''} ({actor.name or row['actor_id']})")
    # Serve names a replica's placement group after the replica, and moves the two together.
    serves_own = {actor.name for of_node in replicas.values() for actor in of_node}
    for group in (group for group in groups.rows if group.get("name") not in serves_own):
        for node in {bundle.get("node_id") or "" for bundle in group.get("bundles") or ()}:
            holders[node].append(f"placement group {group.get('name') or group['placement_group_id']}")
    for node, text in (usage or {}).items():
        if _RESERVED in text and not holders[node] and not replicas[node]:
            holders[node].append("a placement group")
    by_node = {
        node: NodeWork(tuple(running[node]), tuple(holders[node]), tuple(replicas[node]), tuple(leftovers[node]))
        for node in {*running, *holders, *replicas, *leftovers}
    }
    return Work(by_node, tasks.is_cut, actors.is_cut or (groups.is_cut and not usage), has_serve)
