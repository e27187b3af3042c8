"""Ray's state API, whose lists have a limit."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from .._common.objects import Json
from .nodes import RayUnreachable

LIMIT = 10_000  # the most that Ray returns
#: Gives the dashboard's answer to a path.
Fetch = Callable[[str], Any]
Parsed = TypeVar("Parsed")


class Listing(NamedTuple):
    rows: list[Json]
    is_cut: bool = False


def listing_path(kind: str, state: str, predicate: str = "=", **more: str) -> str:
    query = {"filter_keys": "state", "filter_predicates": predicate, "filter_values": state, "limit": LIMIT}
    return f"/api/v0/{kind}?{urlencode({**query, **more})}"


def rows_where(fetch: Fetch, kind: str, limit: int, **equal: str) -> list[Json]:
    """In detail."""
    filters = {"filter_keys": [*equal], "filter_predicates": ["="] * len(equal), "filter_values": [*equal.values()]}
    return parse_listing(
        fetch(f"/api/v0/{kind}?{urlencode({**filters, 'limit': limit, 'detail': 'true'}, doseq=True)}")
    ).rows


def parse_listing(answer: Json) -> Listing:
    result = answer["data"]["result"]
    is_cut = (
        result.get("partial_failure_warning")
        or result["num_after_truncation"] < result["total"]
        or len(result["result"]) < result["num_filtered"]
        or len(result["result"]) >= LIMIT
    )
    return Listing(result["result"], bool(is_cut))


def list_actors(fetch: Fetch, **more: str) -> Listing:
    """GCS itself applies only a filter with `=`. Under any other, the dead actors count towards the limit."""
    # In the order of an actor's life, so that one which moves on meanwhile is not missed.
    states = ("PENDING_CREATION", "RESTARTING", "ALIVE")
    found = [parse_listing(fetch(listing_path("actors", state, **more))) for state in states]
    by_id = {actor["actor_id"]: actor for one in found for actor in one.rows}
    return Listing(list(by_id.values()), any(one.is_cut for one in found))


def list_placement_groups(fetch: Fetch) -> Listing:
    """GCS applies no filter to these, so the removed ones count towards the limit."""
    return parse_listing(fetch(listing_path("placement_groups", "REMOVED", "!=", detail="true")))


def node_summary(fetch: Fetch) -> Json:
    # The dashboard caches this by URL, and a node that has just joined must not be missed.
    summary: Json = fetch(f"/nodes?view=summary&nocache=1&unique={secrets.token_hex(4)}")["data"]
    return summary


def understood(read: Callable[[], Parsed]) -> Parsed:
    try:
        return read()
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise RayUnreachable(f"the dashboard's answer has an unknown form ({error!r})") from error
