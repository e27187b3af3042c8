"""Follows changes to a list of objects, in the background."""

from __future__ import annotations

import contextlib
import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode

from .._common.objects import Json
from .client import Client
from .resources import Resource

#: The server ends each watch after this long, so a silent connection is noticed.
_WATCH_SECONDS = 120


class Watch:
    """Calls `on_event(type, object)` for each change after `resource_version`.

    A dropped connection is resumed. When changes may have been missed, `on_lost()` is called and the watch
    ends: its owner lists again, and any lasting error shows there.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        resource_version: str,
        on_event: Callable[[str, Json], object],
        on_lost: Callable[[], None],
        **selectors: str,
    ) -> None:
        self._client = client
        self._path = resource.path(client.namespace)
        self._selectors = selectors
        self._resource_version = resource_version
        self._on_event = on_event
        self._on_lost = on_lost
        self._stopped = threading.Event()
        self._response: Any = None
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        # Older urllib3 cannot interrupt a read; the thread then ends with the server's timeout.
        with contextlib.suppress(Exception):
            self._response.shutdown()

    def _run(self) -> None:
        while not self._stopped.is_set():
            started = time.monotonic()
            try:
                resumable = self._follow()
            except Exception:  # noqa: BLE001 - the new list that follows reports what is wrong
                resumable = False
            if time.monotonic() - started < 1:
                self._stopped.wait(random.uniform(0.2, 0.6))
            if not resumable and not self._stopped.is_set():
                self._on_lost()
                return

    def _follow(self) -> bool:
        query = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        self._response, _ = self._client.transport.send(
            "GET", f"{self._path}?{urlencode(query)}", timeout=_WATCH_SECONDS + 15, stream=True
        )
        try:
            if self._response.status != 200 or self._stopped.is_set():
                return False
            for line in _lines(self._response):
                event = json.loads(line)
                if event["type"] == "ERROR" or self._stopped.is_set():
                    return False
                self._resource_version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._on_event(event["type"], event["object"])
            return True
        finally:
            self._response.close()


def _lines(response: Any) -> Iterator[bytes]:
    rest = b""
    for chunk in response.stream(2**16):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
