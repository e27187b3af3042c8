"""The steps that are common to the kinds that own clusters.

A plan is the whole way from what was observed to what was asked for. A pass takes its steps in order, and ends at the
first that has to wait. Check mode goes on past those as if each wait had ended well.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._store.raycluster import ClusterRecord
from ..._store.record import Record


@dataclass(frozen=True)
class OwnerPolicy:
    #: Whether a task is there to report failures, as opposed to the keeper, which tries again.
    attended: bool = True
    #: Whether a task may be waiting for the same record. None waits for a cron job's jobs.
    gives_way: bool = False
    #: Whether to stay until a job has ended, or a retired cluster has gone.
    wait: bool = True
    #: False for a keeper whose Role allows it neither to make clusters nor to tear them down.
    builds: bool = True
    #: For a cluster to start or to go, and for Serve.
    timeout: float = 600
    #: What holds a new cluster's record: auto, configmap or custom_resource.
    record: str = "auto"


class Step:
    pass


@dataclass(frozen=True)
class Store(Step):
    record: Record


@dataclass(frozen=True)
class Await(Step):
    """Ends the pass. With no seconds the next one follows at once, to observe what this one did."""

    seconds: float = 0.0
    line: str = ""


@dataclass(frozen=True)
class GiveWay(Step):
    """The keeper pauses here, so that a waiting task can take the next step itself and report it."""

    #: Tells one occasion from another.
    key: str
    #: When the step fell due, where that is known.
    since: float | None = None


@dataclass(frozen=True)
class Fail(Step):
    error: RayOpsError


@dataclass(frozen=True)
class Note(Step):
    text: str


@dataclass(frozen=True)
class DeployCluster(Step):
    """Stores the cluster's record, and waits while its passes make it Ready."""

    document: Json
    settings: Json


@dataclass(frozen=True)
class HealCluster(Step):
    """One pass that replaces lost Pods, now and then. It never waits or fails."""

    cluster: ClusterRecord


@dataclass(frozen=True)
class SuspendWorkers(Step):
    name: str


@dataclass(frozen=True)
class RemoveCluster(Step):
    """Does nothing to a cluster that the record does not own."""

    name: str


@dataclass(frozen=True)
class SyncObjects(Step):
    desired: Sequence[Json]
    #: Objects that the record may own. Those that are not desired are deleted.
    earlier: Sequence[Ref] = ()


def services(names: Iterable[str]) -> list[Ref]:
    return [Ref("v1", "Service", name) for name in names]


@dataclass(frozen=True)
class Assign(Step):
    """Asks the keeper, if the record has it, to look after the record, or tells it that nothing is left to do."""

    is_needed: bool


@dataclass(frozen=True)
class ReleasePods(Step):
    """Takes Kueue's finalizer off the Pods of a cluster that is left to the garbage collector."""

    name: str


@dataclass(frozen=True)
class DeleteRecord(Step):
    record: Record
