"""The `actions` that a run returns: what it did, or in check mode would do."""

from __future__ import annotations

import threading

from .._common.objects import Json
from .objects.plan import ObjectChange

# Reasons that every kind uses.
MISSING, CHANGED, UNUSED, TEARDOWN = "missing", "changed", "unused", "teardown"

MAX_NAMES = 10
#: What is done to a thing before it is deleted is listed before that.
_VERBS = ("create", "stop", "drain", "delete")


class ActionLog:
    """One entry per verb, kind, group and reason, so that it stays small at any size."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, str, str], Json] = {}
        self._lock = threading.Lock()

    def add(self, verb: str, kind: str, reason: str, name: str = "", group: str = "", count: int = 1) -> None:
        with self._lock:
            entry = self._entries.setdefault(
                (verb, kind, group, reason),
                {"verb": verb, "kind": kind, "group": group, "reason": reason, "count": 0, "names": []},
            )
            entry["count"] += count
            if count < 0:
                # A preview takes back Pods that an earlier step removes, and cannot say which.
                entry["names"] = []
            if name and len(entry["names"]) < MAX_NAMES:
                entry["names"] = sorted([*entry["names"], name])

    def add_object(self, change: ObjectChange, reason: str = "") -> None:
        reason = reason or {"create": MISSING, "delete": UNUSED}.get(change.verb, CHANGED)
        self.add(change.verb, change.ref.kind, reason, change.ref.name)

    def extend(self, other: ActionLog) -> None:
        for entry in other.to_json():
            verb, kind, reason, group = entry["verb"], entry["kind"], entry["reason"], entry["group"]
            self.add(verb, kind, reason, group=group, count=entry["count"] - len(entry["names"]))
            for name in entry["names"]:
                self.add(verb, kind, reason, name, group)

    def take(self) -> list[Json]:
        """The entries so far, which are then forgotten."""
        entries, self._entries = self.to_json(), {}
        return entries

    def to_json(self) -> list[Json]:
        with self._lock:
            return [dict(entry) for _, entry in sorted(self._entries.items(), key=_in_order)]


def _in_order(item: tuple[tuple[str, str, str, str], Json]) -> tuple[int, tuple[str, ...]]:
    key = item[0]
    return _VERBS.index(key[0]) if key[0] in _VERBS else len(_VERBS), key
