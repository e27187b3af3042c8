"""What every pass is given, and what it gives back.

A pass observes, plans and acts, and never sleeps or loops. Where it is not done, it returns a Wait; where the next
pass may fare better, it raises an error with `patience`. A driver, the task's or the keeper's, runs the next one.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._common.errors import Interrupted, RayOpsError
from .._common.objects import Json
from .._kube.client import Client
from .._ray.pod_cache import PodCache
from .._store.kuberay import managed_by_kuberay, read_kuberay
from .._store.raycluster import ClusterRecord
from .._store.record import Record
from .actions import ActionLog
from .lock import Locks
from .objects.plan import ObjectChange
from .plan import RunPlan
from .queue_clock import QueueClock
from .reader import Reader


class Wait(NamedTuple):
    #: When to look again, unless a Pod changes before.
    seconds: float = 0.0
    #: A line of progress for whoever watches.
    line: str = ""
    #: Why Kueue keeps the Pods waiting, if that is all that is waited for.
    queued: str = ""


class Duty(NamedTuple):
    """What a task tells the keeper about the clusters that it may have to make."""

    record: str
    timeout: float


def no_changes(_client: Client, _record: Record) -> Sequence[ObjectChange]:
    return ()


class Rights(NamedTuple):
    """What a driver can do. A plan leaves the rest to one that can."""

    #: Wait for a running cluster within its owner's passes. The keeper looks after that in passes of its own.
    converges: bool = True
    #: Reach the control node, where code comes from and where logs and artifacts go.
    has_files: bool = True


@dataclass
class Context:
    client: Client
    #: The driver's cache of a cluster's Pods.
    pods: Callable[[str], PodCache]
    locks: Locks
    records: Reader
    rights: Rights = field(default_factory=Rights)
    log: ActionLog = field(default_factory=ActionLog)
    #: What the keeper's own objects need, given a record as it is about to be.
    plan_keeper: Callable[[Client, Record], Sequence[ObjectChange]] = no_changes
    #: The same for a record that owns clusters. With no Duty the keeper is done with it; None if it cannot be asked.
    plan_assignment: Callable[[Client, Record, Duty | None], Sequence[ObjectChange] | None] = lambda *_: ()
    #: For `keeper: auto`, what to change in a record's keeper options.
    default_keeper: Callable[[Context, Record], Json] = lambda *_: {}
    #: Shows a line of progress at once.
    say: Callable[[str], None] = lambda _line: None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    queue_clock: QueueClock = field(default_factory=QueueClock)
    plan: RunPlan = field(default_factory=RunPlan)
    #: In a preview of several records, the clusters that the others are yet to bring up.
    coming_clusters: frozenset[str] = frozenset()


class Patience:
    """Says for how long a driver answers an error with another pass. One serves until a pass succeeds."""

    def __init__(self) -> None:
        self._since: dict[type, float] = {}

    def bears(self, error: Exception) -> bool:
        now = time.monotonic()
        return isinstance(error, RayOpsError) and now - self._since.setdefault(type(error), now) < error.patience


class Superseded(Interrupted):
    """Another run has removed the record, or stored something that contradicts what this one asked for."""

    def __init__(self, record: Record, *, is_removed: bool) -> None:
        super().__init__(
            f"This run was superseded: another run has {'removed' if is_removed else 'stored another spec for'} "
            f"{record.KIND} {record.name}, and that one finishes the change. Run again only if this run's spec is the "
            "one you want."
        )


def no_such(kind: str, client: Client, name: str) -> RayOpsError:
    return RayOpsError(
        f"There is no {kind} {name} in namespace {client.namespace}. "
        "Check the name and the namespace, or deploy it from a manifest first."
    )


def no_cluster_to_change(client: Client, name: str) -> RayOpsError:
    return managed_by_kuberay(client, name) if read_kuberay(client, name) else no_such(ClusterRecord.KIND, client, name)
