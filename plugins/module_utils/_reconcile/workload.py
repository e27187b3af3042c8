"""What the runs of a RayJob and of a RayService share: their record, their clusters and their stable Services."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .._common.errors import RayOpsError
from .._common.objects import MANAGER, Json, Ref, owner_uid
from .._kinds.raycluster import model
from .._kinds.raycluster.begin import Request
from .._kinds.raycluster.converge import Convergence
from .._kinds.raycluster.describe import diff_line, field_lines
from .._kinds.raycluster.edits import ClusterChange
from .._kinds.raycluster.model import ObjectChange
from .._kinds.raycluster.objects import plan_service
from .._kinds.raycluster.snapshot import Snapshot
from .._kinds.raycluster.teardown import Teardown
from .._kube.client import Client
from .._kube.resources import POD, SERVICE
from .._ray.pods import Pod, PodIndex, read_pod
from .._render.labels import CLUSTER, NODE_TYPE
from .._store.raycluster import Record
from .._store.records import read_record
from .._store.workload import Workload, holder_name
from .._store.workload_record import delete_workload, read_workload, write_workload
from .actions import ActionLog
from .companion import Companion, no_companion, sync
from .cursor import Cursor, Progress, Superseded
from .fields import with_fields

Result = TypeVar("Result")


@dataclass(frozen=True)
class ClusterOptions:
    """The module's options for the clusters that a run makes."""

    settings: Json = dataclasses.field(default_factory=dict)
    keeper: Json = dataclasses.field(default_factory=dict)
    record: str = "auto"
    companion: Companion = no_companion
    timeout: float = 600


def head_of(client: Client, cluster: Record) -> Pod | None:
    heads = client.list_all(POD, read_pod, labelSelector=f"{CLUSTER}={cluster.name},{NODE_TYPE}=head")[0]
    return PodIndex.of(pod for pod in heads if pod.owner_uid == cluster.uid).head


class WorkloadRun:
    """Methods that wait return None, or False, if the slice ends first; the next slice calls them again."""

    def __init__(
        self, client: Client, kind: str, cursor: Cursor, progress: Progress, log: ActionLog, options: ClusterOptions
    ) -> None:
        self.client = client
        self.kind = kind
        self.cursor = cursor
        self.progress = progress
        self.log = log
        self.options = options

    def read(self) -> Workload | None:
        return read_workload(self.client, self.kind, self.cursor.name)

    def adopt(self, workload: Workload) -> None:
        """From now on, `current` fails if another run stores a different spec."""
        self.cursor.uid, self.cursor.digest = workload.uid, str(workload.generation)

    def current(self) -> Workload:
        workload = self.read()
        if workload and (workload.uid, str(workload.generation)) == (self.cursor.uid, self.cursor.digest):
            return workload
        raise Superseded(
            f"This run was superseded: {self.kind} {self.cursor.name} was changed or removed by another run. "
            "Run again only if this run's spec is the one you want."
        )

    def store(self, live: Workload | None, target: Workload) -> Workload:
        """Writes only if it differs, and raises Conflict if the record changed since `live` was read."""
        return target if target == live else write_workload(self.client, target)

    def with_options(self, workload: Workload) -> Workload:
        """They are stored, since the next cluster must get them too when a later task omits them."""
        return workload.with_state(
            settings={**workload.state.get("settings", {}), **self.options.settings} or None,
            keeper={**workload.state.get("keeper", {}), **self.options.keeper} or None,
        )

    def log_record(self, log: ActionLog, live: Workload | None, target: Workload) -> None:
        if not live or live.document != target.document:
            verb, reason = ("update", model.CHANGED) if live else ("create", model.MISSING)
            log.add(verb, "ConfigMap", reason, holder_name(self.kind, target.name))

    def describe(self, live: Workload | None, target: Workload, foreseen: ActionLog) -> None:
        lines = field_lines(live.document, target.document) if live else []
        lines += map(diff_line, foreseen.to_json())
        title = f"{self.kind} {target.name} in namespace {self.client.namespace}"
        self.cursor.diff = "\n".join([title, *lines, ""]) if lines else ""

    def own_cluster(self, workload: Workload, name: str) -> Record | None:
        cluster = read_record(self.client, name) if name else None
        return cluster if cluster and owner_uid({"metadata": cluster.metadata}) == workload.uid else None

    def converge_cluster(
        self,
        workload: Workload,
        document: Json,
        *,
        settings: Json | None = None,
        others: tuple[Json, ...] | None = None,
        preview_in: ActionLog | None = None,
        timeout: float | None = None,
    ) -> Snapshot | None:
        """With `preview_in`, makes every check of a deploy, logs its actions there and writes nothing."""
        options, state = self.options, workload.state
        settings = state.get("settings", {}) if settings is None else settings
        request = Request(
            ClusterChange(document, settings, "present", keeper=state.get("keeper", {})).apply,
            others=others,
            wait_timeout=options.timeout if timeout is None else timeout,
            check_mode=preview_in is not None,
            record=options.record,
            companion=options.companion,
            owner=workload.owner_reference() if workload.uid else None,
        )
        return self._nested(
            f"{'preview' if preview_in else 'deploy'} {document['metadata']['name']}",
            lambda cursor: Convergence(self.client, request, cursor, self.progress, preview_in or self.log).run(),
        )

    def remove_cluster(self, workload: Workload, name: str, *, preview_in: ActionLog | None = None) -> bool:
        def remove(cursor: Cursor) -> bool:
            teardown = Teardown(self.client, cursor, self.progress, preview_in or self.log, self.options.companion)
            return teardown.run(wait=True, wait_timeout=self.options.timeout, check_mode=preview_in is not None)

        return not self.own_cluster(workload, name) or self._nested(f"remove {name}", remove)

    def plan_services(self, workload: Workload, desired: Sequence[Json], earlier: Sequence[str]) -> list[ObjectChange]:
        """`earlier` names Services that the workload may have made; those not in `desired` are deleted."""
        wanted = {service["metadata"]["name"]: service for service in desired}
        changes: list[ObjectChange | None] = []
        for name in dict.fromkeys([*wanted, *earlier]):
            live, ref = self.client.get(SERVICE, name), Ref("v1", "Service", name)
            is_ours = live and workload.uid and owner_uid(live) == workload.uid
            if name not in wanted:
                changes.append(ObjectChange("delete", ref, {}, live) if is_ours else None)
            elif live and not is_ours:
                raise RayOpsError(
                    f"{self.kind} {workload.name} clashes with Service {name}, which it does not own. {MANAGER} "
                    "changes only what it made: remove that, or choose another name."
                )
            else:
                changes.append(
                    plan_service(wanted[name], live) if live else ObjectChange("create", ref, with_fields(wanted[name]))
                )
        return [_owned(change, workload) for change in changes if change]

    def sync_services(self, workload: Workload, desired: Sequence[Json], earlier: Sequence[str] = ()) -> None:
        sync(self.client, lambda: self.plan_services(workload, desired, earlier), self.log)

    def remove_record(
        self, workload: Workload, services: Sequence[str], *, preview_in: ActionLog | None = None
    ) -> None:
        client, log = (self.client.dry_run(), preview_in) if preview_in else (self.client, self.log)
        sync(client, lambda: self.plan_services(workload, (), services), log)
        delete_workload(client, workload)
        log.add("delete", "ConfigMap", model.TEARDOWN, holder_name(self.kind, workload.name))

    def _nested(self, key: str, work: Callable[[Cursor], Result]) -> Result:
        """Gives a cluster's run a cursor of its own, carried inside this one's while it is unfinished."""
        carried = self.cursor.extra.pop(key, None)
        cursor = Cursor(**carried) if carried else Cursor(key.partition(" ")[2], self.client.namespace)
        try:
            result = work(cursor)
        finally:
            self.cursor.warnings = list(dict.fromkeys([*self.cursor.warnings, *cursor.warnings]))
        if not result:
            self.cursor.extra[key] = dataclasses.asdict(dataclasses.replace(cursor, diff="", warnings=[]))
        return result


def _owned(change: ObjectChange, workload: Workload) -> ObjectChange:
    if change.verb not in ("create", "replace") or not workload.uid:
        return change
    metadata = {**change.body["metadata"], "ownerReferences": [workload.owner_reference()]}
    return change._replace(body={**change.body, "metadata": metadata})
