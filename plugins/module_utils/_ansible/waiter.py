"""Repeats a task's pass until it is done. It is the only code of a task that waits."""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .._common.errors import Interrupted, RayOpsError
from .._engine.context import Context, Patience, Wait
from .._engine.lock import TaskLocks
from .._engine.queue_clock import QueueClock
from .._engine.reader import Reader
from .._keeper.assign import plan_assignment
from .._keeper.default import default_keeper
from .._keeper.install import plan_keeper_with
from .._kube.client import Client
from .._ray.pod_cache import PodCache

Outcome = TypeVar("Outcome")


class Waiter:
    def __init__(
        self,
        client: Client,
        say: Callable[[str], None],
        is_abandoned: Callable[[], bool],
        warnings: list[str],
        queue_timeout: float | None,
    ) -> None:
        self._client = client
        self._say = say
        self._is_abandoned = is_abandoned
        self._caches: dict[str, PodCache] = {}
        #: The clusters that the current pass has looked at.
        self._used: set[str] = set()
        self._changed = threading.Event()
        self._last_line = ""
        # One pass can make thousands of Pods.
        client = client.fenced(self.stop_if_abandoned)
        locks = TaskLocks(client)
        self.context = Context(
            client,
            self.pods,
            locks,
            Reader(client, locks),
            plan_keeper=plan_keeper_with,
            plan_assignment=plan_assignment,
            default_keeper=default_keeper,
            say=say,
            warnings=warnings,
            queue_clock=QueueClock(math.inf if queue_timeout is None else queue_timeout),
        )

    def pods(self, cluster: str) -> PodCache:
        """Brought up to date once in each pass."""
        cache = self._caches.setdefault(cluster, PodCache(self._client, cluster, self._changed.set))
        if cluster not in self._used:
            cache.catch_up()
            self._used.add(cluster)
        return cache

    def until_done(self, run_pass: Callable[[], Outcome | Wait], *, keeps_pods: bool = False) -> Outcome:
        """With `keeps_pods`, the next call's first pass has the Pods as this one's last has listed them."""
        patience, failures = Patience(), 0
        while True:
            self.stop_if_abandoned()
            self._changed.clear()
            try:
                outcome = run_pass()
                patience, failures = Patience(), 0
            except RayOpsError as error:
                self._used.clear()
                if not patience.bears(error):
                    self.forget_pods()
                    raise
                failures += 1
                outcome = Wait(random.uniform(0.5, 1) * min(0.1 * failures, 1.0))
            if not isinstance(outcome, Wait):
                if not keeps_pods:
                    self.forget_pods()
                return outcome
            self._wait(outcome)

    def forget_pods(self) -> None:
        self._used.clear()
        self._watch_what_was_used()

    def stop_if_abandoned(self) -> None:
        if self._is_abandoned():
            raise Interrupted("The playbook has ended. Run it again to finish the change.")

    def _wait(self, wait: Wait) -> None:
        if wait.line and wait.line != self._last_line:
            self._last_line = wait.line
            self._say(wait.line)
        self._watch_what_was_used()
        if wait.seconds and self._changed.wait(wait.seconds):
            # Changes come in bursts, and a pass costs more the more Pods there are.
            time.sleep(0.05 + sum(len(cache.pods) for cache in self._caches.values()) / 20_000)

    def _watch_what_was_used(self) -> None:
        for cluster in self._caches.keys() - self._used:
            self._caches.pop(cluster).close()
        for cache in self._caches.values():
            cache.watch()
        self._used.clear()
