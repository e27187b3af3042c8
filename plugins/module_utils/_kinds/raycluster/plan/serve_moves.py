"""Finds room for the Serve replicas of a worker that is to go. Without room, its drain would never end."""

from __future__ import annotations

from functools import cached_property

from ...._common.words import listed
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.nodes import Actor, RayView, Resources, replica_title
from ...._ray.pods import Pod
from ..observe.replicas import is_up
from ..observe.snapshot import Snapshot


class ServeMoves:
    """Keeps the books for one plan. Ray is asked about room only where Serve has a replica."""

    def __init__(self, spec: ClusterSpec, snapshot: Snapshot, ray: RayView) -> None:
        self._spec = spec
        self._snapshot = snapshot
        self._ray = ray
        #: Names of the Pods that this plan drains, and of those that are to take their replicas.
        self._leaving: set[str] = set()
        self._hosts: set[str] = set()
        self._is_prepared = False
        self._restarts = False

    def lacks_room(self, pod: Pod) -> bool:
        return bool(self._replicas_on(pod)) and pod.name not in self._prepared() and self._places_for(pod) is None

    def obstacle(self, pod: Pod) -> str:
        """Why the Pod must not be drained yet."""
        if self.lacks_room(pod):
            return f"no other node has room for its {listed(list(map(replica_title, self._replicas_on(pod))), 3)}"
        if self._has_replicas and not pod.drain and self._prepared() and pod.name in self._hosts:
            return "Serve needs it for a replica of another worker"
        room = self._ray.serve_room if self.unmoved(pod) else None
        if room and room.starting:
            return f"Serve is still starting a replica of {listed(room.starting)}"
        return "another worker's Serve replicas are restarted first" if room and self._restarts else ""

    def book(self, pod: Pod) -> None:
        """Notes that the Pod is drained."""
        self._restarts |= bool(self.unmoved(pod))
        if self._has_replicas and pod.name not in self._prepared():
            self._move_from(pod)

    def unmoved(self, pod: Pod) -> tuple[Actor, ...]:
        """The replicas that this Ray starts elsewhere only once they have ended here."""
        replicas = self._replicas_on(pod)
        room = self._ray.serve_room if replicas else None
        return replicas if room and not room.moves_replicas else ()

    @cached_property
    def _has_replicas(self) -> bool:
        work = self._ray.work
        return bool(work and any(load.serve_replicas for load in work.by_node.values()))

    @cached_property
    def _free(self) -> dict[str, Resources]:
        """By the name of each Pod that stays."""
        room, named = self._ray.serve_room, self._snapshot.record.state.removals
        staying = (pod for pod in self._snapshot.pods if is_up(self._spec, pod) and not pod.drain)
        return {
            pod.name: room.free[self._node_of(pod)]
            for pod in staying
            if room and self._node_of(pod) in room.free and pod.uid not in named
        }

    def _prepared(self) -> set[str]:
        """The Pods whose replicas have a place. Those that drain already come first."""
        if not self._is_prepared:
            self._is_prepared = True
            for pod in self._snapshot.pods:
                if pod.drain and not pod.terminating:
                    self._move_from(pod)
        return self._leaving

    def _move_from(self, pod: Pod) -> None:
        places = self._places_for(pod)
        self._free.pop(pod.name, None)
        if places is not None:
            self._free.update(places)
            self._hosts.update(places)
            self._leaving.add(pod.name)

    def _places_for(self, pod: Pod) -> dict[str, Resources] | None:
        """What the Pods that would take its replicas then have left; None if one replica fits nowhere."""
        room = self._ray.serve_room
        if not room:
            return None
        places: dict[str, Resources] = {}
        for needed in room.needs.get(self._node_of(pod), ()):
            free = {**self._free, **places}
            name = next((name for name in free if name != pod.name and free[name].covers(needed)), None)
            if not name:
                return None
            places[name] = free[name].without(needed)
        return places

    def _node_of(self, pod: Pod) -> str:
        nodes = self._ray.nodes
        return nodes.by_pod.get(pod.name, "") if nodes else ""

    def _replicas_on(self, pod: Pod) -> tuple[Actor, ...]:
        node = self._node_of(pod)
        work = self._ray.work if node else None
        return work.on(node).serve_replicas if work else ()
