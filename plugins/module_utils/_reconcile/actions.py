"""The `actions` that a run returns: what it did, or in check mode would do."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from .._common.objects import Json
from .._kinds.raycluster import model
from .._kinds.raycluster.model import Drain, Held, ObjectChange, Plan

MAX_NAMES = 10


class ActionLog:
    """One entry per verb, kind, group and reason, so that it stays small at any size."""

    def __init__(self, entries: Iterable[Json] = ()) -> None:
        self._entries = {(e["verb"], e["kind"], e["group"], e["reason"]): e for e in entries}
        self._lock = threading.Lock()

    def add(self, verb: str, kind: str, reason: str, name: str = "", group: str = "", count: int = 1) -> None:
        with self._lock:
            entry = self._entries.setdefault(
                (verb, kind, group, reason),
                {"verb": verb, "kind": kind, "group": group, "reason": reason, "count": 0, "names": []},
            )
            entry["count"] += count
            if name and len(entry["names"]) < MAX_NAMES:
                entry["names"] = sorted([*entry["names"], name])

    def add_object(self, change: ObjectChange) -> None:
        reason = {"create": model.MISSING, "delete": model.UNUSED}.get(change.verb, model.CHANGED)
        self.add(change.verb, change.ref.kind, reason, change.ref.name)

    def add_forecast(self, plan: Plan) -> None:
        for change in plan.objects:
            self.add_object(change)
        draining: list[Drain | Held] = [*plan.drain, *(held for held in plan.held if held.obstacle)]
        for step in draining:
            self.add("drain", "Pod", step.reason, step.pod.name, step.pod.group)
        for pod, reason in plan.delete:
            self.add("delete", "Pod", reason, pod.name, pod.group)
        for group, _ in plan.create:
            # Names are drawn when a Pod is made, so a forecast has none.
            self.add("create", "Pod", model.MISSING, group=group.name, count=group.hosts)
        for pod, _ in plan.relabel:
            self.add("update", "Pod", model.METADATA, pod.name, pod.group)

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
            return [dict(entry) for _, entry in sorted(self._entries.items())]
