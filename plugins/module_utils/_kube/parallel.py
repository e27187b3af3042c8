"""Bounded parallel requests."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

MAX_PARALLEL = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in the items' order. After a failure nothing new starts, and the first failure is raised."""
    if len(items) <= 1:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    failures: list[Exception] = []
    remaining, has_ended = iter(range(len(items))), threading.Event()

    def serve() -> None:
        for index in remaining:
            if failures or has_ended.is_set():
                return
            try:
                results[index] = work(items[index])
            except Exception as error:  # noqa: BLE001 - raised again in the calling thread
                failures.append(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(min(MAX_PARALLEL, len(items)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        # A task's timeout interrupts only the calling thread.
        has_ended.set()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
