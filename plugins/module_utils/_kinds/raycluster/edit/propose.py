"""Works out a cluster's new record and checks everything. Nothing is written until the proposal is stored."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._common.words import listed
from ...._engine.actions import ActionLog
from ...._engine.context import no_changes, no_cluster_to_change
from ...._engine.diff import describe_edit
from ...._engine.objects.live import needs_admin, try_object
from ...._engine.objects.others import created, plan_others, refuse_taken_names, with_others
from ...._engine.objects.plan import ObjectChange
from ...._engine.operation import FAILED, WHOLE, Operation, operations_of, started
from ...._engine.plan_items import items_of, title_of
from ...._engine.proposal import Proposal, lacks_namespace
from ...._engine.revisions import Cause, revises, with_revision
from ...._kube.client import Client
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL
from ...._manifest.raycluster.validate import validate_cluster
from ...._ray.pods import PodIndex
from ...._render.objects.keeper_rights import rights_name
from ...._store.history import outcome_of, with_outcome
from ...._store.placeholders import with_credentials_of
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_RAYCLUSTER
from ...._store.records import write_record
from ..kueue.entry import mentions_kueue, with_queue, with_requeue, with_safe_record_kind
from ..observe.config import config_stamps, describe_stale, with_config
from ..observe.lost_token import TokenLost, running_token
from ..observe.snapshot import Snapshot
from ..plan import model
from ..plan.desired import OPTIONAL, desired_objects, generated_refs, is_marked
from ..plan.head import may_restart, outdated_head, workers_go_with
from ..plan.model import Plan, Policy
from ..plan.objects import refuse_clashes
from ..plan.shortfall import required_replicas
from ..status.compute import compute_status
from ..status.disturbance import warn_of_disturbance
from ..status.outcome import has_worked
from ..status.progress import log_forecast, restart_cause, with_causes
from ..steps.apply import with_head_name
from ..steps.lifetime import with_lifetime
from ..steps.reconcile import Pass, Reconciler
from .budgets import refuse_a_second_budget, with_serving_budget
from .carry_over import hold_bounds, keep_proven_templates
from .changes import Edit, Editor, NoSuchCluster
from .exposure import with_exposure_noted, with_guarded_dashboard
from .keeper_role import needs_more_rights
from .losses import ended_work, losses_of
from .operation import key_of, operation_for, policy_of, widened
from .owned import refuse_if_a_service_owns
from .preflight import POD_PREREQUISITES, QuotaExceeded, preflight
from .surroundings import gang_warnings, with_namesake_secret, with_platform
from .suspension import work_in_the_way


@dataclass(frozen=True)
class Request:
    edit: Editor
    policy: Policy = dataclasses.field(default_factory=Policy)
    #: The manifest's other documents.
    others: tuple[Json, ...] = ()
    #: Whether the edit replaces the whole spec.
    has_manifest: bool = False
    allow_head_restart: bool = False
    wait: bool = True
    wait_timeout: float = 600
    drain_timeout: float = 300
    #: False where an owner's passes decide for how long to wait for Kueue.
    ends_in_queue: bool = True
    check_mode: bool = False
    #: auto, configmap or custom_resource.
    record: str = "auto"
    #: The RayJob's or RayService's record, for a cluster that belongs to one.
    owner: Json | None = None
    #: What that owner's edit is about to create.
    coming: frozenset[Ref] = frozenset()
    #: False where that owner removes another cluster first, whose quota is not free yet.
    checks_quota: bool = True
    restart_on_config_change: bool = False
    cause: Cause = dataclasses.field(default_factory=Cause)
    #: Whether it goes on with what a run that has died left unfinished. A deploy covers all that by itself.
    inherits: bool = False
    #: The option, in seconds. None keeps what is stored.
    lifetime: int | None = None


class ClusterProposal:
    def __init__(
        self,
        reconciler: Reconciler,
        name: str,
        request: Request,
        live: ClusterRecord | None,
        inherited: Mapping[str, Operation],
    ) -> None:
        self._reconciler = reconciler
        self._context = context = reconciler.context
        self._client = client = reconciler.context.client
        self._name = name
        self._request = request
        self._live = live

        edit = self._edit()
        validate_cluster(edit.record.spec)
        policy, target = self._policy(edit), self._with_config(self._as_stored(self._with_keeper(edit.record)))
        context.warnings += [*edit.warnings, *validate_cluster(target.spec), *gang_warnings(target)]
        snapshot = self._observe(target, policy)
        #: For the passes to come.
        self.policy = policy = dataclasses.replace(policy, required=required_replicas(snapshot, policy))
        #: The whole way, as if every drain ended and every new Pod became Ready.
        self.forecast = forecast = reconciler.look(snapshot, dataclasses.replace(policy, forecast=True))
        target = self._with_bookkeeping(snapshot.record, forecast)

        renews = bool(request.owner) or not (context.plan_keeper is no_changes or target.is_kept_with_its_owner)
        self.edit = self._with_operation(Proposal(live, target, plan_others(client, request.others), renews))
        #: What the keeper's own objects need.
        self.keeper = context.plan_keeper(client, target) if target.has_keeper or (live and live.has_keeper) else ()
        generated = {*generated_refs(target), *(change.ref for change in self.keeper)}
        refuse_taken_names(generated, request.coming | self.edit.written(client))
        coming = request.coming | created([*self.edit.others, *self.keeper])
        self._would_be = self._check(forecast, policy, self.keeper, coming)
        self._suspends = bool(live and not live.spec.suspended and forecast.spec.suspended)
        #: What a suspension has to wait for.
        self.work = self._work_in_the_way(forecast)
        self._warn_of_stale_pods(forecast, policy)
        #: The inherited operations that have Pods left to remove.
        self.inherited = {key: one for key, one in inherited.items() if self._goes_on_with(key, one)}
        self._actions = self._describe(asks_the_server=request.check_mode and not lacks_namespace(client, coming))

    def show(self) -> Snapshot:
        """For check mode. Returns the cluster with the record as it would be."""
        forecast, snapshot = self.forecast, self.forecast.snapshot
        self._context.log.extend(self._actions)
        if not self._request.owner and not self._suspends:
            warn_of_disturbance(self._context, forecast, self.policy)
        target = dataclasses.replace(self.edit.target, status=compute_status(forecast.spec, snapshot, acted=False))
        return dataclasses.replace(snapshot, record=target, objects={**snapshot.objects, **self._would_be})

    def store(self, writer: Client) -> Snapshot:
        check_again = partial(self._check_again, self.forecast, self.policy, self.edit)
        stored = self.edit.store(writer, self._context.log, check_again)
        self._reconciler.note_write(stored)
        return dataclasses.replace(self.forecast.snapshot, record=stored)

    def _describe(self, *, asks_the_server: bool) -> ActionLog:
        log, plan = ActionLog(), self.forecast.plan
        if self.inherited:
            plan = self._forecast(widened(self.policy, list(map(policy_of, self.inherited.values()))))
        self.edit.preview(self._client, log, check_mode=asks_the_server)
        for change in self.keeper:
            log.add_object(change)
        log_forecast(log, plan)
        if not self._request.owner:
            self._add_to_the_plan(plan)
        actions = with_causes(log.to_json(), self._live, self.edit.target, plan)
        self._context.diff = describe_edit(self.edit, self._client.namespace, actions)
        return log

    def _add_to_the_plan(self, plan: Plan) -> None:
        items, live = list(items_of(self.edit)), self._live
        if live:
            is_an_edit = any(item.subject == title_of(live) for item in items)
            items += losses_of(live, self.forecast.snapshot, plan, is_an_edit=is_an_edit)
        if self.work and self._request.policy.force and (activity := self.forecast.ray.activity):
            items += ended_work(self.edit.target, activity.busy_with)
        self._context.plan.add(items)

    def _forecast(self, policy: Policy) -> Plan:
        return self._reconciler.look(self.forecast.snapshot, dataclasses.replace(policy, forecast=True)).plan

    def _goes_on_with(self, key: str, operation: Operation) -> bool:
        """A task for some groups never touches the head, whatever another was allowed to."""
        if key_of(self.policy) in ("", key, WHOLE):
            return False
        own = {pod.uid for pod, _ in self.forecast.plan.delete}
        going = [pod for pod, _ in self._forecast(policy_of(operation)).delete if pod.uid not in own]
        return bool(going) and not any(pod.is_head for pod in going)

    def _with_operation(self, edit: Proposal[ClusterRecord]) -> Proposal[ClusterRecord]:
        """Healing needs none, and a run with nothing to do writes nothing."""
        key, request = key_of(self.policy), self._request
        wanted = operation_for(self.policy, request.wait_timeout, request.drain_timeout)
        stored = operations_of(edit.target).get(key)
        goes_on = stored and dataclasses.replace(stored, begun="", generation=0) == wanted
        removes = any(reason not in model.REPAIRS for _, reason in self.forecast.plan.delete)
        if not key or not (edit.is_an_edit or (removes and not goes_on) or (stored and stored.phase == FAILED)):
            return edit
        return dataclasses.replace(edit, target=started(edit.target, wanted, self._client.now(), key))

    def _policy(self, edit: Edit) -> Policy:
        live, policy = self._live, self._request.policy
        caught_up = bool(live and live.status.get("observedGeneration") == live.generation)
        groups = frozenset([edit.group]) if edit.group else policy.groups
        return dataclasses.replace(policy, groups=groups, acts=caught_up or policy.scope == model.CLUSTER)

    def _with_keeper(self, target: ClusterRecord) -> ClusterRecord:
        """An owner chooses for its clusters."""
        context, request = self._context, self._request
        target = with_lifetime(target, request.lifetime, self._client.now())
        if target.spec.settings.protect_from_drain and not target.has_keeper:
            raise RayOpsError(
                "Only the keeper can tell which Pods have work, and keeper is false. Turn it on, or set "
                "protect_from_drain to false."
            )
        refuse_a_second_budget(self._client, target)
        if context.plan_keeper is no_changes or request.owner or ORIGIN_KIND_LABEL in target.spec.labels:
            return target
        return target.with_keeper_options(context.default_keeper(context, target))

    def _as_stored(self, target: ClusterRecord) -> ClusterRecord:
        """The edited record with its kind, its generation, and whatever the API server would fill in."""
        live = self._live
        target = with_safe_record_kind(self._client, live, target, self._request.record)
        target = self._with_guarded_dashboard(self._with_queue(with_platform(self._client, target)))
        target = with_serving_budget(self._client, target, self._request.coming)
        if self._request.owner and not target.metadata.get("ownerReferences"):
            # By the labels its owner finds it, whether or not it still names it.
            origin = {key: target.spec.labels[key] for key in (ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL)}
            held = {"labels": origin, **target.metadata, "ownerReferences": [self._request.owner]}
            target = dataclasses.replace(target, metadata=held)
        if not live:
            return dataclasses.replace(target, generation=1)
        backends = {
            record.spec.raw.get("gcsFaultToleranceOptions", {}).get("backend", "redis") for record in (live, target)
        }
        if len(backends) > 1 and live.spec.fault_tolerant and target.spec.fault_tolerant:
            raise RayOpsError(
                "spec.gcsFaultToleranceOptions.backend: cannot change, since GCS would not find its data. "
                "Tear the cluster down and deploy it again."
            )
        target = hold_bounds(live, target, self._reconciler.snapshot(live).pods)
        if target.holder == IN_RAYCLUSTER and target.document["spec"] != live.document["spec"]:
            # A CRD's defaults would otherwise look like a change on every run.
            target = dataclasses.replace(target, document=write_record(self._client.dry_run(), target).document)
        return dataclasses.replace(
            target, generation=live.generation + (target.document["spec"] != live.document["spec"])
        )

    def _with_guarded_dashboard(self, target: ClusterRecord) -> ClusterRecord:
        if self._request.has_manifest:
            target = target.with_settings(exposed_by="")
        target = with_exposure_noted(target, self._request.others)
        has_pods = bool(target.state.takeover or self._context.pods(self._name).pods)
        return with_guarded_dashboard(self._live, target, self._context.warnings, has_pods=has_pods)

    def _work_in_the_way(self, forecast: Pass) -> str:
        if not (self._live and self._suspends):
            return ""
        refuse_if_a_service_owns(self._client, self._live, "suspended")
        return work_in_the_way(forecast.snapshot, forecast.ray, force=self._request.policy.force)

    def _with_queue(self, target: ClusterRecord) -> ClusterRecord:
        policy, warnings = self._request.policy, self._context.warnings
        if policy.scope != model.CLUSTER or not policy.rolls or not mentions_kueue(target):
            return target
        target = with_queue(self._client, self._live, target, self._reconciler.snapshot(target).pods, warnings)
        if target.spec.settings.kueue and policy.bounds(1)[1]:
            warnings.append("max_surge is not used: Kueue has no room for one more Pod in what it has admitted.")
        return target

    def _observe(self, target: ClusterRecord, policy: Policy) -> Snapshot:
        snapshot = self._reconciler.observe(target, policy, afresh=True)
        target = with_namesake_secret(snapshot, self._request.others)
        if target != snapshot.record:
            snapshot = self._reconciler.observe(target, policy, afresh=True)
        snapshot = self._despite_lost_token(snapshot, policy)
        if policy.scope == model.CLUSTER:
            # A task for one group never touches the head, whatever the manifest allows.
            recreates = target.spec.upgrade_strategy == "Recreate" and policy.groups is None
            consent = self._request.allow_head_restart or recreates
            snapshot = with_requeue(self._live, snapshot, self._context.warnings, consent=consent)
        snapshot = self._with_consent(snapshot, policy)
        for obj in desired_objects(target):
            ref = Ref.of(obj)
            if ref in self._reconciler.forbidden and ref not in target.state.objects and not is_marked(obj, OPTIONAL):
                raise needs_admin(self._client, ref)
        role = Ref("rbac.authorization.k8s.io/v1", "Role", rights_name(target.spec))
        if self._live and role in self._reconciler.forbidden and needs_more_rights(self._live, target):
            raise needs_admin(self._client, role)
        refuse_clashes(self._reconciler.desired(snapshot), snapshot)
        if not self._live:
            return snapshot
        return dataclasses.replace(snapshot, record=keep_proven_templates(self._live, snapshot, self._context.warnings))

    def _check(
        self, forecast: Pass, policy: Policy, keeper: Sequence[ObjectChange], coming: frozenset[Ref]
    ) -> dict[Ref, Json]:
        if lacks_namespace(self._client, coming):
            return {}
        for change in keeper:
            if change.verb == "create":
                try_object(self._client, change, coming)
        try:
            new_pods = self._context.plan.new_pods[self._name] = Counter()
            return preflight(self._client, forecast, policy, coming, new_pods) if forecast.plan.has_work else {}
        except QuotaExceeded:
            if self._request.checks_quota:
                raise
            return {}

    def _check_again(self, forecast: Pass, policy: Policy, edit: Proposal[ClusterRecord]) -> ClusterRecord:
        """Only once the other documents exist can the server say whether it takes the Pods that replace these."""
        if forecast.plan.delete and any(ref.kind in POD_PREREQUISITES for ref in created(edit.others)):
            preflight(self._client, forecast, policy, (), Counter())
        return with_config(self._client, edit.target) if edit.others else edit.target

    def _with_config(self, target: ClusterRecord) -> ClusterRecord:
        request = self._request
        if request.policy.scope != model.CLUSTER:
            return target
        target = with_config(self._client, target, request.others)
        if not (self._live and request.restart_on_config_change):
            return target
        with_head = request.allow_head_restart or target.spec.upgrade_strategy == "Recreate"
        stamps = config_stamps(target, self._reconciler.snapshot(self._live).pods, with_head=with_head)
        return target.with_state(settings={**target.state.settings, **stamps})

    def _warn_of_stale_pods(self, forecast: Pass, policy: Policy) -> None:
        going = {pod.uid for pod, _ in forecast.plan.delete}
        stale = describe_stale(
            forecast.snapshot.record, (pod for pod in forecast.snapshot.pods if pod.uid not in going)
        )
        if stale and policy.scope == model.CLUSTER:
            option = "allow_head_restart" if self._request.restart_on_config_change else "restart_on_config_change"
            self._context.warnings.append(f"{stale}. To replace such Pods, deploy with {option}.")

    def _edit(self) -> Edit:
        live, name = self._live, self._name
        if live and live.deleting:
            raise RayOpsError(f"RayCluster {name} is being torn down. Run the teardown to its end, then deploy again.")
        try:
            edit = self._request.edit(
                live and live.wanted(), self._reconciler.snapshot(live).pods if live else PodIndex({})
            )
        except NoSuchCluster:
            raise no_cluster_to_change(self._client, name) from None
        found = in_parallel(
            lambda pod: self._client.get(POD, pod), [pod for pod in edit.unknown_names if _is_name(pod)]
        )
        strangers = [pod["metadata"]["name"] for pod in found if pod]
        if strangers:
            raise RayOpsError(
                f"Pod {listed(strangers)} does not belong to RayCluster {name}. Take it out of the workers to delete."
            )
        return edit._replace(record=with_credentials_of(live, edit.record))

    def _despite_lost_token(self, snapshot: Snapshot, policy: Policy) -> Snapshot:
        """The head restarts only where its token cannot be read."""
        record, head = snapshot.record, snapshot.pods.head
        if not head or record.spec.suspended or policy.scope != model.CLUSTER:
            return snapshot
        try:
            running_token(self._client, snapshot)
        except TokenLost:
            is_going = outdated_head(record.spec, snapshot) and may_restart(record.spec, snapshot, head)
            if not (self._request.allow_head_restart or is_going):
                raise
            return dataclasses.replace(snapshot, record=record.with_state(head_restart=head.uid))
        return snapshot

    def _with_consent(self, snapshot: Snapshot, policy: Policy) -> Snapshot:
        spec, request = snapshot.record.spec, self._request
        if snapshot.pods.head and snapshot.pods.head.requeues < snapshot.record.state.requeues:
            return snapshot
        head = outdated_head(spec, snapshot)
        if not head and snapshot.pods.head and snapshot.pods.head.ended_sidecars and request.allow_head_restart:
            head = snapshot.pods.head
        if not head and snapshot.pods.head and snapshot.record.state.head_restart:
            # The edit was taken back before the restart, and the consent was for that edit only.
            return dataclasses.replace(snapshot, record=snapshot.record.with_state(head_restart=""))
        if not head or policy.scope != model.CLUSTER or policy.groups is not None:
            return snapshot
        if not request.allow_head_restart:
            if may_restart(spec, snapshot, head):
                return snapshot
            why = workers_go_with(spec, head)
            cost = f"every Pod is replaced and running work is lost, because {why}" if why else "the workers stay"
            raise RayOpsError(
                f"This change restarts the head of RayCluster {spec.name}, because of "
                f"{restart_cause(head, self._live.spec if self._live else None, spec)}; {cost}. Nothing was "
                "changed. To go ahead, set allow_head_restart, or upgradeStrategy.type: Recreate in the manifest."
            )
        return dataclasses.replace(snapshot, record=snapshot.record.with_state(head_restart=head.uid))

    def _with_last_outcome(self, record: ClusterRecord) -> ClusterRecord:
        """Nobody may have looked since the last edit. It is stored only along with one that makes a revision."""
        live = self._live
        if not live or outcome_of(live) == "succeeded" or live.spec.suspended or not revises(live, record):
            return record
        is_good = has_worked(self._reconciler.snapshot(live))
        return with_outcome(record, "succeeded" if is_good else outcome_of(live) or "running")

    def _with_bookkeeping(self, record: ClusterRecord, forecast: Pass) -> ClusterRecord:
        record = with_others(record, self._request.others)
        if not record.metadata.get("ownerReferences") or ORIGIN_KIND_LABEL not in record.spec.labels:
            record = with_revision(self._client, self._live, self._with_last_outcome(record), self._request.cause)
        if self._live:
            return record
        # Known now, which saves the first pass a write.
        made = tuple(change.ref for change in forecast.plan.objects)
        return with_head_name(record, forecast.spec).with_state(objects=made)


def _is_name(text: str) -> bool:
    return bool(text.strip(".")) and not {"/", "%"} & set(text)
