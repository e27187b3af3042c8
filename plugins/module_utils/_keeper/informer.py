"""Keeps a list and a watch going for as long as the keeper runs."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable

from .._common.objects import Json
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import Resource
from .._kube.watch import Watch

_LONGEST_PAUSE = 10.0
_log = logging.getLogger("keeper")


class Informer:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        relist: Callable[[], str],
        on_event: Callable[[str, Json], object],
        *,
        retry_seconds: float = 0.0,
        **selectors: str,
    ) -> None:
        """`relist` replaces what is cached and returns the list's resourceVersion.

        With `retry_seconds`, the kind may be missing or forbidden, and is then asked for again that often.
        """
        self._resource = resource
        self.synced = threading.Event()
        self._client = client
        self._relist = relist
        self._on_event = on_event
        self._retry_seconds = retry_seconds
        self._selectors = selectors
        self.thread = threading.Thread(target=self._run, daemon=True)

    def _run(self) -> None:
        failures = 0
        while True:
            try:
                version = self._relist()
            except Exception as error:  # noqa: BLE001 - nothing may end the loop
                failures += 1
                if self._retry_seconds and isinstance(error, ApiError) and error.status in (403, 404):
                    self.synced.set()
                    pause = self._retry_seconds
                else:
                    self.synced.clear()
                    _log.warning("%s", error)
                    pause = min(2.0 ** min(failures, 8), _LONGEST_PAUSE)
                time.sleep(random.uniform(0.5, 1) * pause)
                continue
            failures = 0
            self.synced.set()
            lost = threading.Event()
            Watch(self._client, self._resource, version, self._on_event, lost.set, **self._selectors)
            lost.wait()
