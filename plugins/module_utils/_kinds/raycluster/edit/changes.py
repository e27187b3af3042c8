"""How each module's request changes the stored record."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Optional

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGER, Json
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, Settings
from ...._manifest.raycluster.normalise import normalise_cluster
from ...._ray.pods import PodIndex
from ...._store.raycluster import ClusterRecord
from ..steps.idle import with_idle_rules
from .named_workers import resolve_names

#: KubeRay's CRD defaults; Ray's autoscaler relies on finding them.
_GROUP_DEFAULTS = {"minReplicas": 0, "maxReplicas": 2**31 - 1, "numOfHosts": 1}


class Edit(NamedTuple):
    record: ClusterRecord
    #: The one worker group that the request is about, if it is about one.
    group: str | None = None
    #: Named workers that the cluster does not have: stale, unless such a Pod exists.
    unknown_names: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClusterChange:
    #: None keeps the stored spec.
    document: Json | None = None
    #: Only the settings that were given; the others stay as stored.
    settings: Json = dataclasses.field(default_factory=dict)
    state: str | None = None
    replicas_from: str = "auto"
    #: Like `settings`, only what was given; None or "" restores a default.
    keeper: Json = dataclasses.field(default_factory=dict)
    suspend_when_idle: int | None = None

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        document = copy.deepcopy(self.document or require(live).document)
        record, spec = live or ClusterRecord(document), document["spec"]
        stored = live.document["spec"] if live else {}
        idle_termination = spec.pop("idleTerminationOptions", {}) if self.document else None
        # A manifest's `suspend: false` would have every scheduled deploy resume an idle cluster.
        _set_suspend(spec, stored, self.state or ("suspended" if record.state.idle_suspension else None))
        if self.state == "suspended":
            record = record.with_state(idle_suspension="")
        _drop_bookkeeping(document["metadata"])
        unknown: list[str] = []
        if self.document:
            stored_groups = {group["groupName"]: group for group in stored.get("workerGroupSpecs", ())}
            autoscaled = self.replicas_from == "auto" and spec.get("enableInTreeAutoscaling", False)
            requests = {}
            for group in spec.setdefault("workerGroupSpecs", []):
                requests[group["groupName"]] = group.pop("scaleStrategy", {}).get("workersToDelete", ())
                keep_count = autoscaled or self.replicas_from == "live"
                _merge_group(group, stored_groups.get(group["groupName"]), keep_count=keep_count)
            order = {name: position for position, name in enumerate(stored_groups)}
            spec["workerGroupSpecs"].sort(key=lambda group: order.get(group["groupName"], len(order)))
            record = _with_document(record, document, pods)
            for name, names in requests.items():
                named = resolve_names(record, pods, name, names)
                record, unknown = named.record, [*unknown, *named.unknown]
        else:
            record = _with_document(record, document, pods)
        settings = Settings.from_json({**record.state.settings, **self.settings}).to_json()
        keeper = {
            key: value for key, value in {**record.state.keeper, **self.keeper}.items() if value not in (None, "")
        }
        record = record.with_state(settings=settings, keeper=keeper)
        return Edit(with_idle_rules(record, self.suspend_when_idle, idle_termination), None, tuple(unknown))


@dataclass(frozen=True)
class GroupChange:
    name: str | None = None
    replicas: int | None = None
    workers_to_delete: Sequence[str] = ()
    min_replicas: int | None = None
    max_replicas: int | None = None
    definition: Json | None = None
    state: str | None = None

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        record = require(live)
        self._refuse_to_take_more_than_named(record)
        document = copy.deepcopy(record.document)
        groups = document["spec"].setdefault("workerGroupSpecs", [])
        name = self._group_name(record, pods)
        position = next((at for at, group in enumerate(groups) if group["groupName"] == name), len(groups))
        if self.state == "absent":
            del groups[position : position + 1]
            return Edit(_with_document(record, document, pods), name)
        stored = groups[position] if position < len(groups) else None
        names = list(self.workers_to_delete)
        warnings: tuple[str, ...] = ()
        count_is_written = False
        if self.definition:
            groups[position : position + 1] = [{**self.definition, "groupName": name}]
            document, warnings = normalise_cluster(document)
            group = document["spec"]["workerGroupSpecs"][position]
            names += group.pop("scaleStrategy", {}).get("workersToDelete", ())
            keep_count = document["spec"].get("enableInTreeAutoscaling", False)
            count_is_written = "replicas" in group and not keep_count
            _merge_group(group, stored, keep_count=keep_count)
        elif stored:
            group = stored
        else:
            raise RayOpsError(
                f"RayCluster {record.name} has no worker group {name}; it has: {_names(record)}. "
                "Correct the name, or give a definition to add the group."
            )
        _set_suspend(group, group, None if self.state == "restarted" else self.state)
        newly_leaving = resolve_names(record, pods, name, self.workers_to_delete).newly_leaving
        self._set_counts(group, 0 if count_is_written else newly_leaving)
        named = resolve_names(_with_document(record, document, pods), pods, name, names)
        return Edit(named.record, name, named.unknown, tuple(warnings))

    def _refuse_to_take_more_than_named(self, record: ClusterRecord) -> None:
        narrower = "workers_to_delete" if self.workers_to_delete else "replicas" if self.replicas else ""
        if narrower and self.state in ("absent", "suspended", "restarted"):
            raise RayOpsError(
                f"state: {self.state} takes every worker of the group, whatever {narrower} says. Nothing was changed. "
                "Leave one of the two out."
            )
        if self.state == "suspended" and record.spec.labels.get(ORIGIN_KIND_LABEL) == "RayJob":
            raise RayOpsError(
                f"RayCluster {record.name} belongs to RayJob {record.spec.labels.get(ORIGIN_NAME_LABEL)}, and only "
                "that job's cleanup suspends its groups. Set replicas to 0, which drains the workers."
            )

    def _group_name(self, record: ClusterRecord, pods: PodIndex) -> str:
        written = (self.definition or {}).get("groupName")
        if self.name and written and str(written) != self.name:
            raise RayOpsError(f"name is {self.name} but definition.groupName is {written}. Make them agree.")
        if self.name or written:
            return str(self.name or written)
        groups = [group["groupName"] for group in record.document["spec"].get("workerGroupSpecs", ())]
        of_named = sorted({pod.group for pod in pods if pod.name in self.workers_to_delete and not pod.is_head})
        only_names = self.workers_to_delete and self == GroupChange(workers_to_delete=self.workers_to_delete)
        # Stale names alone change nothing, whichever group they were in.
        candidates = of_named or (groups[:1] if only_names else groups)
        if len(candidates) != 1 or self.state == "absent":
            raise RayOpsError(f"Name the worker group of RayCluster {record.name}; it has: {_names(record)}.")
        return str(candidates[0])

    def _set_counts(self, group: Json, newly_leaving: int) -> None:
        for field, value in (("minReplicas", self.min_replicas), ("maxReplicas", self.max_replicas)):
            if value is not None:
                group[field] = value
        low, high = group["minReplicas"], group["maxReplicas"]
        count = self.replicas
        if count is None:
            count = max(group["replicas"] - newly_leaving, 0) if newly_leaving else _clamped(group)
            count = min(count, high)
        if low <= high and not low <= count <= high:
            bound = f"below minReplicas ({low}); lower min_replicas" if count < low else ""
            raise RayOpsError(
                f"Worker group {group['groupName']} would have {count} replicas, "
                f"{bound or f'above maxReplicas ({high}); raise max_replicas'} in the same task, or ask for "
                f"a count from {low} to {high}."
            )
        group["replicas"] = count


@dataclass(frozen=True)
class ServiceChange:
    type: str | None = None
    annotations: Json | None = None
    ports: Sequence[Json] | None = None

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        record = require(live)
        document = copy.deepcopy(record.document)
        spec, head = document["spec"], document["spec"]["headGroupSpec"]
        if self.annotations is not None:
            spec["headServiceAnnotations"] = self.annotations
        if self.ports is not None and (self.ports or "headService" in head):
            if "headService" not in head and not record.spec.settings.head_cluster_ip:
                # A headService drops the headless default, which a change of ports must not do.
                headless = head.get("serviceType", "ClusterIP") == "ClusterIP"
                head["headService"] = {
                    "spec": {"clusterIP": "None", "publishNotReadyAddresses": True} if headless else {}
                }
            head.setdefault("headService", {}).setdefault("spec", {})["ports"] = list(self.ports)
        if self.type:
            custom = head.get("headService", {}).get("spec", {})
            if self.type != (custom.get("type") or head.get("serviceType", "ClusterIP")):
                head["serviceType"] = self.type
                custom.pop("type", None)
                if custom.get("clusterIP") == "None":
                    del custom["clusterIP"]
        if not spec.get("headServiceAnnotations") and "headServiceAnnotations" not in record.document["spec"]:
            spec.pop("headServiceAnnotations", None)
        document, warnings = normalise_cluster(document)
        return Edit(_with_document(record, document, pods), warnings=tuple(warnings))


Editor = Callable[[Optional[ClusterRecord], PodIndex], Edit]


class NoSuchCluster(RayOpsError):
    """The request needs a stored cluster. The engine, which knows the name and namespace, words the message."""


def require(live: ClusterRecord | None) -> ClusterRecord:
    if live is None:
        raise NoSuchCluster
    return live


def as_manifest(record: ClusterRecord) -> Json:
    """A manifest that asks for the cluster as it is, and leaves counts and suspensions to the live one."""
    document = copy.deepcopy(record.wanted().document)
    spec = document["spec"]
    for part in (spec, *spec.get("workerGroupSpecs", ())):
        for field in ("suspend", "replicas", "scaleStrategy"):
            part.pop(field, None)
    spec.update({"idleTerminationOptions": record.state.idle_termination} if record.state.idle_termination else {})
    return document


def _names(record: ClusterRecord) -> str:
    return ", ".join(group["groupName"] for group in record.document["spec"].get("workerGroupSpecs", ())) or "none"


def _drop_bookkeeping(metadata: Json) -> None:
    """A manifest exported from one of our own RayClusters carries that record's state."""
    for section in ("labels", "annotations"):
        kept = {key: value for key, value in metadata.pop(section, {}).items() if not key.startswith(f"{MANAGER}/")}
        if kept:
            metadata[section] = kept


def _set_suspend(spec: Json, stored: Json, state: str | None) -> None:
    suspended = state == "suspended" if state else spec.get("suspend", stored.get("suspend"))
    spec.pop("suspend", None)
    if suspended:
        spec["suspend"] = True


def _clamped(group: Json) -> int:
    return int(min(max(group["replicas"], group["minReplicas"]), group["maxReplicas"]))


def _merge_group(group: Json, stored: Json | None, *, keep_count: bool) -> None:
    """Fills in what a manifest leaves to the live cluster."""
    for field, default in _GROUP_DEFAULTS.items():
        group.setdefault(field, default)
    if stored and (keep_count or "replicas" not in group):
        group["replicas"] = stored["replicas"]
    if stored and "scaleStrategy" in stored:
        group["scaleStrategy"] = stored["scaleStrategy"]
    _set_suspend(group, stored or {}, None)
    group.setdefault("replicas", 0)
    group["replicas"] = _clamped(group)


def _with_document(record: ClusterRecord, document: Json, pods: PodIndex) -> ClusterRecord:
    _sort_ports(document["spec"])
    old, new = (
        {group["groupName"]: group["replicas"] for group in one["spec"].get("workerGroupSpecs", ())}
        for one in (record.document, document)
    )
    # Asking for the replicas back withdraws removals that Ray has not begun.
    raised = {name for name, count in new.items() if count > old.get(name, count)}
    waiting = [pods.by_uid[uid] for uid in record.state.removals if uid in pods.by_uid]
    withdrawn = {pod.uid for pod in waiting if pod.group in raised and not pod.drain}
    record = record.with_state(removals=tuple(uid for uid in record.state.removals if uid not in withdrawn))
    return dataclasses.replace(record, document=document)


def _sort_ports(spec: Json) -> None:
    """Their order means nothing, so it must not count as a change."""
    head = spec["headGroupSpec"]
    holders = [head.get("headService", {}).get("spec", {})]
    for group in (head, *spec.get("workerGroupSpecs", ())):
        holders += group.get("template", {}).get("spec", {}).get("containers", ())
    for holder in holders:
        holder.get("ports", []).sort(
            key=lambda port: [str(port.get(key, "")) for key in ("name", "containerPort", "port", "protocol")]
        )
