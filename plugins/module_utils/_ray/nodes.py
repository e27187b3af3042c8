"""What Ray says about its nodes, as the planner needs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .._common.errors import RayOpsError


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


class NodeWork(NamedTuple):
    tasks: tuple[str, ...] = ()
    #: Actors other than Serve's, and placement groups: a drain would never end, and cannot be undone.
    holders: tuple[str, ...] = ()
    serve_replicas: tuple[str, ...] = ()


@dataclass(frozen=True)
class Work:
    by_node: Mapping[str, NodeWork] = field(default_factory=dict)
    #: The lists that Ray cut short.
    truncated: frozenset[str] = frozenset()

    def on(self, node_id: str) -> NodeWork:
        return self.by_node.get(node_id, NodeWork())

    @property
    def may_hide_holders(self) -> bool:
        return bool(self.truncated - {"tasks"})


class RayView:
    """Asks each question at most once, and only if a plan turns on its answer."""

    def __init__(self, read_nodes: Callable[[], Nodes], read_work: Callable[[], Work]) -> None:
        self._read_nodes = read_nodes
        self._read_work = read_work
        #: Why an answer is None.
        self.failure = ""

    @cached_property
    def nodes(self) -> Nodes | None:
        try:
            return self._read_nodes()
        except RayUnreachable as error:
            self.failure = str(error)
            return None

    @cached_property
    def work(self) -> Work | None:
        try:
            return self._read_work() if self.nodes is not None else None
        except RayUnreachable as error:
            self.failure = str(error)
            return None
