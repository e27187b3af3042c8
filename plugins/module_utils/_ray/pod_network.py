"""How the keeper reaches Ray: by its cached Pods, and with few requests at a time to any one of them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .nodes import RayUnreachable
from .pods import Pod

_MOST_IN_FLIGHT = 4
#: After this long with no answer to those in flight, further requests fail at once.
_SILENT_SECONDS = 3.0
#: What a request may wait for its turn at a server that does answer.
_TURN_SECONDS = 20.0
#: A healthy server on the Pod network answers sooner.
_STALLED_SECONDS = 0.1


@dataclass
class _Server:
    #: When a request last began or ended.
    moved: float = 0.0
    in_flight: int = 0


class PodNetwork:
    def __init__(self, find_pod: Callable[[str], Pod | None]) -> None:
        self.find_pod = find_pod
        #: By the Pod's UID and the port, while they have a request in flight.
        self._servers: dict[tuple[str, int], _Server] = {}
        #: When each request began that is in flight or waits for its turn.
        self._begun: list[float] = []
        self._changed = threading.Condition()

    def stalled(self) -> int:
        """How many threads do nothing but wait for Ray."""
        with self._changed:
            before = time.monotonic() - _STALLED_SECONDS
            return sum(begun < before for begun in self._begun)

    @contextmanager
    def turn(self, pod: Pod, port: int) -> Iterator[None]:
        key, begun = (pod.uid, port), time.monotonic()
        server = None
        try:
            with self._changed:
                self._begun.append(begun)
                self._await_room(key, pod.name, begun + _TURN_SECONDS)
                server = self._servers.setdefault(key, _Server())
                server.in_flight, server.moved = server.in_flight + 1, time.monotonic()
            yield
        finally:
            with self._changed:
                self._begun.remove(begun)
                if server:
                    server.in_flight, server.moved = server.in_flight - 1, time.monotonic()
                    if not server.in_flight:
                        del self._servers[key]
                    self._changed.notify_all()

    def _await_room(self, key: tuple[str, int], name: str, deadline: float) -> None:
        while (server := self._servers.get(key)) and server.in_flight >= _MOST_IN_FLIGHT:
            left = min(server.moved + _SILENT_SECONDS, deadline) - time.monotonic()
            if left <= 0:
                raise RayUnreachable(f"Pod {name} has yet to answer {server.in_flight} earlier requests")
            self._changed.wait(left)
