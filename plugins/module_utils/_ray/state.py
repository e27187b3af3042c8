"""Reads which nodes Ray has, and puts a planner's other questions to it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Optional
from urllib.parse import urlencode

from .._common.objects import Json
from .activity import read_activity
from .dashboard import Dashboard
from .listing import LIMIT, listing_path, node_summary, understood
from .nodes import Nodes, RayUnreachable, RayView
from .serve_room import read_serve_room
from .work import read_work

Recall = Callable[[Callable[[], Nodes], Callable[[str], Optional[list[str]]]], Nodes]


def ask_ray(dashboard: Dashboard | None, recall: Recall | None = None) -> RayView:
    """`recall` is given a way to list all nodes and one to ask for those at an address, and chooses."""

    def fetch(path: str) -> Any:
        if not dashboard:
            raise RayUnreachable("there is no head")
        return dashboard.get_json(path)

    def all_nodes() -> Nodes:
        return parse_nodes(node_summary(fetch))

    def nodes_at(address: str) -> list[str] | None:
        # By default a node's name is its address, and GCS filters by name itself.
        query = urlencode({"filter_keys": "node_name", "filter_predicates": "=", "filter_values": address})
        result = fetch(f"{listing_path('nodes', 'ALIVE')}&{query}")["data"]["result"]
        return None if result["num_after_truncation"] >= LIMIT else [node["node_id"] for node in result["result"]]

    return RayView(
        partial(understood, partial(recall, all_nodes, nodes_at) if recall else all_nodes),
        partial(understood, partial(read_work, fetch)),
        partial(understood, partial(read_serve_room, fetch)),
        partial(understood, partial(read_activity, fetch)),
    )


def parse_nodes(summary: Json) -> Nodes:
    live = [entry["raylet"] for entry in summary["summary"] if entry["raylet"].get("state") != "DEAD"]
    if not live:
        raise RayUnreachable("the dashboard lists no live node yet, not even the head")
    # Just after a container restart, a Pod's old node may still be listed beside its new one.
    live.sort(key=lambda raylet: int(raylet.get("startTimeMs", 0)))
    return Nodes(
        {raylet.get("instanceId") or raylet.get("nodeManagerHostname", ""): raylet["nodeId"] for raylet in live},
        sum(not raylet.get("instanceId") and not raylet.get("isHeadNode") for raylet in live),
        {raylet["nodeId"]: raylet.get("nodeName", "") for raylet in live},
    )
