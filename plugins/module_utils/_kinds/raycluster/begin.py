"""The start of a run: work out the new record, check everything, and only then store it."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._common.words import listed
from ..._kube.errors import Conflict
from ..._kube.parallel import in_parallel
from ..._kube.resources import POD
from ..._manifest.raycluster.validate import validate_cluster
from ..._ray.pods import PodIndex
from ..._reconcile.actions import ActionLog
from ..._reconcile.changes import restart_cause
from ..._reconcile.companion import Companion, no_companion, sync
from ..._reconcile.cursor import Cursor, spec_digest
from ..._reconcile.others import OtherChange, apply_other, check_others, created, plan_others
from ..._store.raycluster import IN_RAYCLUSTER, Record
from ..._store.records import owner_reference, read_record, write_record
from . import model
from .apply import with_head_name
from .carry_over import hold_bounds, keep_proven_templates
from .describe import describe_plan
from .desired import OPTIONAL, desired_objects, is_marked
from .edits import Edit, NoSuchCluster
from .head import may_restart, outdated_head, workers_go_with
from .holder import with_platform, with_record_kind
from .model import Policy
from .objects import refuse_clashes
from .observe import needs_admin, no_such_cluster
from .preflight import POD_PREREQUISITES, QuotaExceeded, preflight
from .reconcile import Pass, Reconciler
from .snapshot import Snapshot
from .status import compute_status

_TRIES = 20
_QUOTA_TRIES = 3


@dataclass(frozen=True)
class Request:
    edit: Callable[[Record | None, PodIndex], Edit]
    policy: Policy = dataclasses.field(default_factory=Policy)
    #: The manifest's other documents; None without a manifest.
    others: tuple[Json, ...] | None = None
    allow_head_restart: bool = False
    #: What to converge: the "cluster", or only its "head service" or its rights for the "keeper".
    scope: str = "cluster"
    wait: bool = True
    wait_timeout: float = 600
    drain_timeout: float = 300
    check_mode: bool = False
    #: auto, configmap or custom_resource.
    record: str = "auto"
    companion: Companion = no_companion
    #: The RayJob's or RayService's record, for a cluster that belongs to one.
    owner: Json | None = None

    def policy_for(self, cursor: Cursor) -> Policy:
        return dataclasses.replace(self.policy, groups=frozenset([cursor.group])) if cursor.group else self.policy


def begin(reconciler: Reconciler, request: Request, cursor: Cursor, log: ActionLog) -> Pass:
    """Returns the forecast of the whole run, with the record as it is now stored (or, in check mode, would be)."""
    client = reconciler.client
    live, tries = read_record(client, cursor.name), 0
    while True:
        tries += 1
        try:
            return _Attempt(reconciler, request, cursor, log, live).run()
        except RayOpsError as error:
            # What looks like a clash, or a full quota, may be the work of a run that started with this one.
            before, live = live, read_record(client, cursor.name)
            overtaken = isinstance(error, Conflict) or (before and before.metadata) != (live and live.metadata)
            crowded = live and isinstance(error, QuotaExceeded) and tries < _QUOTA_TRIES
            if not (overtaken or crowded) or tries == _TRIES:
                raise
            time.sleep(0.05 * tries if overtaken else 0.5)


class _Attempt:
    def __init__(self, reconciler: Reconciler, request: Request, cursor: Cursor, log: ActionLog, live: Record | None):
        self._reconciler = reconciler
        self._client = reconciler.client
        self._request = request
        self._cursor = cursor
        self._log = log
        self._live = live

    def run(self) -> Pass:
        request, cursor, live, client = self._request, self._cursor, self._live, self._client
        edit = self._edit()
        cursor.group = edit.group
        caught_up = bool(live and live.status.get("observedGeneration") == live.generation)
        cursor.acts = caught_up or request.scope == "cluster"
        cursor.warnings = list(dict.fromkeys([*cursor.warnings, *edit.warnings, *validate_cluster(edit.record.spec())]))
        snapshot = self._observe(self._as_stored(edit.record))
        policy = dataclasses.replace(request.policy_for(cursor), forecast=True)
        forecast = self._reconciler.look(snapshot, policy)
        target = self._with_bookkeeping(snapshot.record, forecast)
        others = plan_others(client, request.others or ())
        involved = target.has_keeper or (live and live.has_keeper)
        shared = [OtherChange(client, change) for change in request.companion(client, target)] if involved else []
        would_be = self._check(forecast, policy, target, [*others, *shared])
        foreseen = ActionLog()
        for log in (foreseen, self._log) if request.check_mode else (foreseen,):
            self._log_request(log, target, [*others, *shared])
            log.add_forecast(forecast.plan)
        cursor.diff = describe_plan(live, target, foreseen.to_json(), forecast.plan) if foreseen.to_json() else ""
        if request.check_mode:
            cursor.warnings += _obstacles(forecast, policy)
            target = dataclasses.replace(target, status=compute_status(forecast.spec, snapshot, acted=False))
            snapshot = dataclasses.replace(snapshot, objects={**snapshot.objects, **would_be})
        else:
            self._apply_others(others, forecast, policy)
            target = self._store(target)
            if shared:
                sync(client, lambda: request.companion(client, target), self._log)
            cursor.uid, cursor.digest = target.uid, spec_digest(target)
        return forecast._replace(snapshot=dataclasses.replace(snapshot, record=target))

    def _as_stored(self, target: Record) -> Record:
        """The edited record with its kind, its generation, and whatever the API server would fill in."""
        live = self._live
        target = with_platform(self._client, with_record_kind(self._client, live, target, self._request.record))
        if not live:
            owner = self._request.owner
            return dataclasses.replace(target, generation=1, metadata={"ownerReferences": [owner]} if owner else {})
        backends = {
            record.spec().raw.get("gcsFaultToleranceOptions", {}).get("backend", "redis") for record in (live, target)
        }
        if len(backends) > 1 and live.spec().fault_tolerant and target.spec().fault_tolerant:
            raise RayOpsError(
                "spec.gcsFaultToleranceOptions.backend: cannot change, since GCS would not find its data. "
                "Tear the cluster down and deploy it again."
            )
        target = hold_bounds(live, target, self._reconciler.snapshot(live).pods)
        if target.kind == IN_RAYCLUSTER and target.document["spec"] != live.document["spec"]:
            # A CRD's defaults would otherwise look like a change on every run.
            target = dataclasses.replace(target, document=write_record(self._client.dry_run(), target).document)
        return dataclasses.replace(
            target, generation=live.generation + (target.document["spec"] != live.document["spec"])
        )

    def _observe(self, target: Record) -> Snapshot:
        snapshot = self._with_consent(self._reconciler.observe_objects(target))
        for obj in desired_objects(target):
            ref = Ref.of(obj)
            if ref in self._reconciler.forbidden and ref not in target.state.objects and not is_marked(obj, OPTIONAL):
                raise needs_admin(self._client, ref)
        refuse_clashes(self._reconciler.desired(snapshot), snapshot)
        if not self._live:
            return snapshot
        return dataclasses.replace(snapshot, record=keep_proven_templates(self._live, snapshot))

    def _check(self, forecast: Pass, policy: Policy, target: Record, others: list[OtherChange]) -> dict[Ref, Json]:
        check_others(others)
        if any(
            change.ref == Ref("v1", "Namespace", self._client.namespace) and not change.live for _, change in others
        ):
            # Nothing can be tried in a namespace that does not exist yet.
            return {}
        if self._request.check_mode and self._differs(target):
            write_record(self._client.dry_run(), target)
        return preflight(self._client, forecast, policy, created(others)) if forecast.plan.has_work else {}

    def _edit(self) -> Edit:
        live, name = self._live, self._cursor.name
        if live and live.deleting:
            raise RayOpsError(f"RayCluster {name} is being torn down. Run the teardown to its end, then deploy again.")
        self._reconciler.cache.refresh()
        try:
            edit = self._request.edit(
                live and live.wanted(), self._reconciler.snapshot(live).pods if live else PodIndex({})
            )
        except NoSuchCluster:
            raise no_such_cluster(self._client, name) from None
        found = in_parallel(
            lambda pod: self._client.get(POD, pod), [pod for pod in edit.unknown_names if _is_name(pod)]
        )
        strangers = [pod["metadata"]["name"] for pod in found if pod]
        if strangers:
            raise RayOpsError(
                f"Pod {listed(strangers)} does not belong to RayCluster {name}. Take it out of the workers to delete."
            )
        return edit

    def _with_consent(self, snapshot: Snapshot) -> Snapshot:
        spec, request = snapshot.record.spec(), self._request
        head = outdated_head(spec, snapshot)
        if not head and snapshot.pods.head and snapshot.record.state.head_restart:
            # The edit was taken back before the restart, and the consent was for that edit only.
            return dataclasses.replace(snapshot, record=snapshot.record.with_state(head_restart=""))
        if not head or request.scope != "cluster" or self._cursor.group:
            return snapshot
        if not request.allow_head_restart:
            if may_restart(spec, snapshot, head):
                return snapshot
            why = workers_go_with(spec, head)
            cost = f"every Pod is replaced and running work is lost, because {why}" if why else "the workers stay"
            raise RayOpsError(
                f"This change restarts the head of RayCluster {spec.name}, because of "
                f"{restart_cause(head, self._live.spec() if self._live else None, spec)}; {cost}. Nothing was "
                "changed. To go ahead, set allow_head_restart, or upgradeStrategy.type: Recreate in the manifest."
            )
        return dataclasses.replace(snapshot, record=snapshot.record.with_state(head_restart=head.uid))

    def _with_bookkeeping(self, record: Record, forecast: Pass) -> Record:
        if self._request.others is not None:
            others = [f"{other['kind']} {other['metadata']['name']}" for other in self._request.others]
            record = record.with_state(others=tuple(dict.fromkeys([*record.state.others, *others])))
        if self._live:
            return record
        # Known now, which saves the first pass a write.
        made = tuple(change.ref for change in forecast.plan.objects)
        return with_head_name(record, forecast.spec).with_state(objects=made)

    def _differs(self, target: Record) -> bool:
        return not self._live or (target.document, target.state) != (self._live.document, self._live.state)

    def _log_request(self, log: ActionLog, target: Record, others: list[OtherChange]) -> None:
        if self._differs(target):
            holder = owner_reference(target)
            verb, reason = ("update", model.CHANGED) if self._live else ("create", model.MISSING)
            log.add(verb, holder["kind"], reason, holder["name"])
        for other in others:
            log.add_object(other.change)

    def _apply_others(self, others: list[OtherChange], forecast: Pass, policy: Policy) -> None:
        """Before the record, whose write makes the keeper create Pods that may read them."""
        for other in others:
            apply_other(other)
            self._log.add_object(other.change)
        if forecast.plan.delete and any(ref.kind in POD_PREREQUISITES for ref in created(others)):
            # Only now can the server say whether it takes the Pods that are to replace these.
            preflight(self._client, forecast, policy, ())

    def _store(self, target: Record) -> Record:
        try:
            stored = write_record(self._client, target) if self._differs(target) else target
        except Conflict as error:
            if error.repeated:
                # The write may have gone through, and then the next attempt finds nothing to report.
                self._log_request(self._log, target, [])
            raise
        self._log_request(self._log, target, [])
        return stored


def _is_name(text: str) -> bool:
    return bool(text.strip(".")) and not {"/", "%"} & set(text)


def _obstacles(forecast: Pass, policy: Policy) -> list[str]:
    blocked = [f"{step.pod.name} ({step.obstacle})" for step in forecast.plan.held if step.obstacle]
    end = "removes it by force" if policy.force else "fails"
    return [f"As things are, a real run waits for {listed(blocked, 3)}, and {end} at drain_timeout."] if blocked else []
