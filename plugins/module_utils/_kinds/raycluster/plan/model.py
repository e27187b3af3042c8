"""A Plan: what one pass does. Policy: what it may do."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...._common.objects import Json
from ...._engine.objects.plan import ObjectChange
from ...._manifest.raycluster.model import GroupSpec
from ...._ray.nodes import Drain
from ...._ray.pods import Pod
from ...._render.schedulers.kueue import PodGroup

# Reasons, as they appear in `actions` and in drain marks.
NAMED = "named"
SURPLUS = "surplus"
OUTDATED = "outdated"
EVACUATED = "evacuated"
CORDONED = "node cordoned or tainted"
UNCORDONED = "node open again"
SIDECAR_ENDED = "sidecar ended"
DEAD = "dead"
RAY_NODE_DEAD = "ray node dead"
INCOMPLETE = "incomplete replica"
GROUP_REMOVED = "group removed"
HEAD_RESTART = "head restart"
DUPLICATE = "duplicate head"
AUTOSCALER = "autoscaler"
SUSPENDED = "suspended"
METADATA = "labels or annotations"
CONTROLLER = "keeper turned on or off"
RECLAIMED = "taken back"
REQUEUED = "queues again"
EVICTED = "evicted by Kueue"
SEAT_FREE = "joins the Pod group"
REPAIRS = frozenset({DEAD, RAY_NODE_DEAD, INCOMPLETE, SIDECAR_ENDED})
#: A worker that goes for one of these gets a replacement.
ROLLED = frozenset({OUTDATED, EVACUATED, CORDONED, SIDECAR_ENDED})

# Scopes of a pass.
CLUSTER, HEAD_SERVICE, KEEPER_RIGHTS, UPKEEP = "cluster", "head service", "keeper rights", "upkeep"


@dataclass(frozen=True)
class Policy:
    #: All of the CLUSTER; only its HEAD_SERVICE or its KEEPER_RIGHTS; or the UPKEEP that every keeper may do.
    scope: str = CLUSTER
    #: Whether the generation is this pass's to mark as observed.
    acts: bool = True
    #: A count of replicas, or a percentage such as "25%".
    max_unavailable: str = "1"
    max_surge: str = "0"
    force: bool = False
    #: The seconds that a worker's actors and placement groups get before it goes. With 0 they are waited for.
    notice: int = 0
    #: The groups that may lose live workers; None for all. The others are only healed.
    groups: frozenset[str] | None = None
    #: Whether outdated Pods of those groups are replaced.
    rolls: bool = True
    #: False for a pass that may finish a removal but not start a drain.
    drains: bool = True
    #: UIDs of Ready Pods to ask Ray about all the same, because a probe has failed.
    suspects: frozenset[str] = frozenset()
    #: Whether an autoscaling group's count was asked for. If not, the autoscaler picks who goes, within the bounds.
    sets_counts: bool = False
    #: For each group whose count is the autoscaler's, how many of its replicas have to start.
    required: Mapping[str, int] = field(default_factory=dict)
    #: Groups that get no new Pod yet, since the API server has just refused one.
    resting: frozenset[str] = frozenset()
    #: UIDs of Pods to neither delete nor replace yet.
    hands_off: frozenset[str] = frozenset()
    #: Plan the whole way at once, as if every drain ended and every new Pod became Ready.
    forecast: bool = False
    #: UIDs of Pods whose drain has run out of time.
    overdue: frozenset[str] = frozenset()
    #: UIDs of Pods on cordoned or tainted nodes. None for a pass that leaves their moves to the keeper.
    cordoned: frozenset[str] | None = None
    #: The stored operation, by its key, that it is taken from and does not outlast.
    operations: Json = field(default_factory=dict)

    def covers(self, group: str) -> bool:
        return self.groups is None or group in self.groups

    def optional(self, group: GroupSpec) -> int:
        """How many of the group's replicas may find no room."""
        return max(group.desired_replicas - self.required.get(group.name, group.desired_replicas), 0)

    def bounds(self, replicas: int) -> tuple[int, int]:
        """Unavailable and surge, rounded as a Deployment rounds them."""
        return math.floor(_of(self.max_unavailable, replicas)), math.ceil(_of(self.max_surge, replicas))


#: Replaces what is lost. It picks no victims, starts no drain and rolls nothing.
HEAL = Policy(groups=frozenset(), rolls=False, drains=False)


def _of(bound: str, replicas: int) -> float:
    return int(bound[:-1]) * replicas / 100 if bound.endswith("%") else int(bound)


class NewReplica(NamedTuple):
    group: GroupSpec
    position: int


class Removal(NamedTuple):
    pod: Pod
    reason: str


class Held(NamedTuple):
    """A Pod that has to go and cannot yet."""

    pod: Pod
    reason: str
    #: What it waits for; empty while Ray drains it, or may not have heard of it yet.
    obstacle: str = ""


class Relabel(NamedTuple):
    pod: Pod
    patch: Json
    reason: str = METADATA


@dataclass
class Plan:
    objects: list[ObjectChange] = field(default_factory=list)
    delete: list[Removal] = field(default_factory=list)
    drain: list[Drain] = field(default_factory=list)
    create: list[NewReplica] = field(default_factory=list)
    relabel: list[Relabel] = field(default_factory=list)
    #: What follows the Pods and their work, as the status does, and is no action: budgets' counts, and who is idle.
    recounts: list[ObjectChange] = field(default_factory=list)
    idle_marks: list[Relabel] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    #: UIDs of workers that have left Ray, and that its autoscaler is about to name.
    retiring: set[str] = field(default_factory=set)
    #: The surplus is gone, so the record's pending bounds can be stored.
    store_bounds: bool = False
    #: Work that a later pass will do, once Pods have become Ready or have gone.
    deferred: bool = False
    #: Pods that are still to be rolled.
    to_roll: int = 0
    #: Kueue's Pod group, and by group and position the new replicas that join it.
    pod_group: PodGroup | None = None
    seated: set[tuple[str, int]] = field(default_factory=set)
    #: Pods to take Kueue's finalizer off. That ends a deletion, and is no action of its own.
    release: list[Pod] = field(default_factory=list)
    #: UID of a head whose eviction the record has yet to hold.
    evicted_head: str = ""

    @property
    def has_work(self) -> bool:
        on_pods = self.delete or self.drain or self.create or self.relabel or self.idle_marks or self.release
        return bool(on_pods or self.objects or self.recounts or self.store_bounds or self.evicted_head)

    @property
    def settled(self) -> bool:
        """Nothing is left but for Pods to become Ready."""
        return not (self.has_work or self.held or self.deferred)
