"""Reads what Serve's replicas need, and what each node has left for them."""

from __future__ import annotations

from collections import defaultdict

from .._common.objects import Json
from .._manifest.version import ray_release
from .._render.ray_actors import FIRST_RAY_THAT_MOVES_REPLICAS
from .listing import Fetch, list_actors, list_placement_groups, listing_path, parse_listing
from .nodes import Resources, ServeRoom
from .work import is_serve_replica

_SERVE = "/api/serve/applications/"


def read_serve_room(fetch: Fetch) -> ServeRoom:
    release = ray_release(fetch("/api/version")["ray_version"])
    moves = not release or release >= FIRST_RAY_THAT_MOVES_REPLICAS
    nodes = parse_listing(fetch(listing_path("nodes", "ALIVE"))).rows
    actors = list_actors(fetch, detail="true").rows
    free, needs = _tally(nodes, actors, list_placement_groups(fetch).rows)
    return ServeRoom(free, needs, moves, () if moves else starting_deployments(fetch(_SERVE), actors))


def _tally(
    nodes: list[Json], actors: list[Json], groups: list[Json]
) -> tuple[dict[str, Resources], dict[str, list[Resources]]]:
    """Tasks are left out: they end, and a replica then gets their place."""
    replicas = {actor["name"] for actor in actors if is_serve_replica(actor)}
    group_ids = {group["placement_group_id"] for group in groups}
    claims = [
        (actor.get("node_id"), actor.get("required_resources") or {}, is_serve_replica(actor))
        for actor in actors
        if actor.get("placement_group_id") not in group_ids
    ]
    claims += [
        (bundle.get("node_id"), bundle.get("unit_resources") or {}, group.get("name") in replicas)
        for group in groups
        for bundle in group.get("bundles") or ()
    ]
    free = {node["node_id"]: Resources(node["resources_total"]) for node in nodes}
    needs: defaultdict[str, list[Resources]] = defaultdict(list)
    for node, amounts, is_replica in claims:
        if node and node in free:
            free[node] = free[node].without(amounts)
            needs[node] += [Resources(amounts)] if is_replica else []
    return free, dict(needs)


def starting_deployments(details: Json, actors: list[Json]) -> tuple[str, ...]:
    """Until its next health check, Serve takes a replica whose actor has ended to be running."""
    alive = {actor.get("name") for actor in actors}

    def is_missing(replica: Json) -> bool:
        return bool(
            replica["state"] == "STARTING" or (replica["state"] == "RUNNING" and replica["actor_name"] not in alive)
        )

    return tuple(
        name
        for application in details["applications"].values()
        for name, deployment in (application.get("deployments") or {}).items()
        if any(map(is_missing, deployment["replicas"]))
    )
