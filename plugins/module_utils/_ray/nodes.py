"""What Ray says about its nodes, as the planner needs it, and the drain that the planner asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from .._common.errors import RayOpsError
from .._common.objects import Json
from .pods import Pod

Answer = TypeVar("Answer")


class RayUnreachable(RayOpsError):
    """Neither the dashboard nor an exec in the head gave an answer."""


@dataclass(frozen=True)
class Nodes:
    #: The id of each Pod's live node, by the Pod's name.
    by_pod: Mapping[str, str]
    #: Live nodes that name no Pod, so any Pod that Ray seems not to know may be one of them.
    nameless: int = 0
    #: By node id, its name, which is its address unless the user has chosen another.
    addresses: Mapping[str, str] = field(default_factory=dict, compare=False)


class Actor(NamedTuple):
    namespace: str
    name: str


class Drain(NamedTuple):
    pod: Pod
    reason: str
    node_id: str
    #: False where only the idle drain, which Ray refuses on a busy node, is safe.
    may_preempt: bool = True
    #: Actors to end once the node drains: Ray's own, and the Serve replicas that this Ray does not move.
    leftovers: tuple[Actor, ...] = ()
    restarts: tuple[Actor, ...] = ()
    #: The seconds until the node goes, which Ray is told; 0 where it stays until its work has ended.
    notice: int = 0


class NodeWork(NamedTuple):
    tasks: tuple[str, ...] = ()
    #: A user's actors and placement groups: a drain would never end, and cannot be undone.
    holders: tuple[str, ...] = ()
    serve_replicas: tuple[Actor, ...] = ()
    #: What Ray's libraries have left there. It is no work, but keeps a drained node from leaving.
    leftovers: tuple[Actor, ...] = ()

    def describe(self) -> list[str]:
        return [*self.tasks, *self.holders, *map(replica_title, self.serve_replicas)]


def replica_title(replica: Actor) -> str:
    """Its name is SERVE_REPLICA::APPLICATION#DEPLOYMENT#ID."""
    return f"Serve replica {replica.name.partition('::')[2].rpartition('#')[0].replace('#', ':')}"


@dataclass(frozen=True)
class Work:
    #: By node id. What waits for a node is under the empty one.
    by_node: Mapping[str, NodeWork] = field(default_factory=dict)
    #: Whether Ray cut the lists short.
    may_hide_tasks: bool = False
    may_hide_holders: bool = False
    has_serve: bool = False

    def on(self, node_id: str) -> NodeWork:
        return self.by_node.get(node_id, NodeWork())


class Resources(dict[str, float]):
    def __missing__(self, name: str) -> float:
        # Every node has one of each implicit resource. Serve keeps to max_replicas_per_node by them.
        return float(name.startswith("node:__internal_implicit_resource_"))

    def covers(self, needed: Mapping[str, float]) -> bool:
        # Ray counts in ten-thousandths.
        return all(round(self[name] - amount, 4) >= 0 for name, amount in needed.items())

    def without(self, taken: Mapping[str, float]) -> Resources:
        return Resources({**self, **{name: self[name] - amount for name, amount in taken.items()}})


class ServeRoom(NamedTuple):
    #: By node id, what its actors and placement groups leave over, and what each of its Serve replicas takes.
    free: Mapping[str, Resources]
    needs: Mapping[str, list[Resources]]
    #: Whether this Serve moves a replica off a draining node by itself.
    moves_replicas: bool = True
    #: Where it does not, the deployments that are starting a replica.
    starting: tuple[str, ...] = ()


class Activity(NamedTuple):
    #: What keeps the cluster busy. It is idle if there is nothing.
    busy_with: tuple[str, ...] = ()
    #: Ray's reports on all its jobs, and on the drivers that connected by themselves.
    jobs: tuple[Json, ...] = ()


class RayView:
    """Asks each question at most once, and only if a plan turns on its answer."""

    def __init__(
        self,
        read_nodes: Callable[[], Nodes],
        read_work: Callable[[], Work],
        read_serve_room: Callable[[], ServeRoom],
        read_activity: Callable[[], Activity],
    ) -> None:
        self._read_nodes = read_nodes
        self._read_work = read_work
        self._read_serve_room = read_serve_room
        self._read_activity = read_activity
        #: Why an answer is None.
        self.failure = ""

    @cached_property
    def nodes(self) -> Nodes | None:
        return self._ask(self._read_nodes)

    @cached_property
    def work(self) -> Work | None:
        return self._ask(self._read_work) if self.nodes is not None else None

    @cached_property
    def serve_room(self) -> ServeRoom | None:
        return self._ask(self._read_serve_room)

    @cached_property
    def activity(self) -> Activity | None:
        return self._ask(self._read_activity)

    def _ask(self, read: Callable[[], Answer]) -> Answer | None:
        try:
            return read()
        except RayUnreachable as error:
            self.failure = str(error)
            return None
