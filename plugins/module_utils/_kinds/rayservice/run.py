"""What the steps of a RayService's run share."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..._common.errors import ManifestError
from ..._common.objects import Json
from ..._kube.client import Client
from ..._kube.errors import Conflict
from ..._manifest.rayservice.spec import KIND, in_cluster_config
from ..._reconcile.actions import ActionLog
from ..._reconcile.cursor import Cursor, Progress
from ..._reconcile.workload import ClusterOptions, WorkloadRun
from ..._store.workload import Workload
from .observe import ServiceObserver
from .roster import Roster
from .target import Target

TRIES = 10


class ServiceRun(WorkloadRun):
    def __init__(
        self, client: Client, cursor: Cursor, progress: Progress, log: ActionLog, options: ClusterOptions
    ) -> None:
        super().__init__(client, KIND, cursor, progress, log, options)
        self.observer = ServiceObserver(client)

    def update(self, change: Callable[[Workload], Workload]) -> Workload:
        """A run with the same spec may write in between, and does the same work."""
        tries = 0
        while True:
            live, tries = self.current(), tries + 1
            try:
                return self.store(live, change(live))
            except Conflict:
                if tries == TRIES:
                    raise
                time.sleep(0.05 * tries)

    def update_roster(self, change: Callable[[Roster], Roster]) -> Workload:
        return self.update(lambda workload: change(Roster.of(workload)).into(workload))

    def converge_target(
        self, workload: Workload, target: Target, others: tuple[Json, ...] | None, preview_in: ActionLog | None = None
    ) -> bool:
        cursor, known = self.cursor, len(self.cursor.warnings)
        try:
            return bool(
                self.converge_cluster(
                    workload, target.document, settings=target.settings, others=others, preview_in=preview_in
                )
            )
        except ManifestError as error:
            raise ManifestError(map(in_cluster_config, error.problems)) from None
        finally:
            reworded = map(in_cluster_config, cursor.warnings[known:])
            cursor.warnings = list(dict.fromkeys([*cursor.warnings[:known], *reworded]))

    def remove_clusters(self, names: list[str]) -> bool:
        for name in names:
            if not self.remove_cluster(self.current(), name):
                return False
            self._forget(name)
        return True

    def _forget(self, name: str) -> None:
        self.update_roster(lambda roster: roster.without([name]))
