"""What one slice of a run hands to the next.

The action plugin runs a module in short slices so that it can print progress between them. Only the first
slice stores the spec; the others carry this, and stop if another run has stored a different one.
"""

from __future__ import annotations

import hashlib
import json
import time
from dataclasses import dataclass, field

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._store.raycluster import Record

#: A slice with news ends after the first; one without, after the second.
_SHORTEST_SLICE, _LONGEST_SLICE = 3.0, 30.0


class Superseded(RayOpsError):
    """Another run has changed or removed what this one was working towards."""


@dataclass
class Cursor:
    name: str = ""
    namespace: str = ""
    #: Empty until the first slice has stored or found the record.
    uid: str = ""
    digest: str = ""
    group: str | None = None
    #: Whether the generation is this run's to mark as observed.
    acts: bool = True
    #: Seconds since the epoch, like every time here.
    deadline: float = 0.0
    drains_since: dict[str, float] = field(default_factory=dict)
    #: By group, when this run first made a Pod in place of a dead one, on the API server's clock.
    replaced_at: dict[str, float] = field(default_factory=dict)
    fewest_to_roll: int = 0
    #: Until then a quota may still count Pods that have gone.
    quota_frees_until: float = 0.0
    troubles_since: dict[str, float] = field(default_factory=dict)
    last_line: str = ""
    actions: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    #: What runs other than a cluster's need to carry.
    extra: Json = field(default_factory=dict)

    def accept(self, record: Record | None) -> Record:
        if record and record.uid == self.uid and not record.deleting and spec_digest(record) == self.digest:
            return record
        what = "stored another spec for" if record and record.uid == self.uid and not record.deleting else "removed"
        raise Superseded(
            f"This run was superseded: another run has {what} RayCluster {self.name}, and that one finishes the "
            "change. Run again only if this run's spec is the one you want."
        )


def spec_digest(record: Record) -> str:
    """Leaves out what Ray's autoscaler writes while a run waits."""
    spec = record.wanted().document["spec"]
    theirs = ("scaleStrategy", "replicas") if spec.get("enableInTreeAutoscaling") else ("scaleStrategy",)
    groups = [{k: v for k, v in group.items() if k not in theirs} for group in spec.get("workerGroupSpecs", ())]
    text = json.dumps([{**spec, "workerGroupSpecs": groups}, record.state.settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Progress:
    """Collects lines for the user, and says when the slice should end so that they get printed."""

    def __init__(self, cursor: Cursor, *, sliced: bool) -> None:
        self.lines: list[str] = []
        self._cursor = cursor
        self._sliced = sliced
        self._started = time.monotonic()

    def note(self, line: str) -> None:
        if line != self._cursor.last_line:
            self._cursor.last_line = line
            self.lines.append(line)

    def slice_is_over(self) -> bool:
        limit = _SHORTEST_SLICE if self.lines else _LONGEST_SLICE
        return self._sliced and time.monotonic() - self._started > limit
