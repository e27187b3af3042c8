"""Installs, upgrades and removes the namespace's keeper, which belongs to all the clusters that opted in."""

from __future__ import annotations

import base64
import re
import time
from collections.abc import Sequence
from typing import cast

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, Ref
from .._diagnose.diagnoser import Diagnoser, Stuck
from .._kinds.raycluster.holder import is_openshift
from .._kube.client import Client
from .._kube.resources import DEPLOYMENT, POD
from .._ray.pods import PodIndex, read_pod
from .._reconcile.contract import Context, Wait
from .._reconcile.live import needs_admin, read_objects
from .._reconcile.objects import ObjectChange, plan_object, plan_objects, with_owners
from .._render.keeper_rights import KEEPER, render_namespace_rights
from .._store.raycluster import ClusterRecord
from .._store.record import Record
from .._store.records import list_records
from . import program
from .deployment import CODE_KEY, LABELS, PROGRAM, VERSION, VERSION_KEY, render_config_map, render_deployment

_CODE, _DEPLOYMENT = Ref("v1", "ConfigMap", KEEPER), Ref(DEPLOYMENT.api_version, DEPLOYMENT.kind, KEEPER)
_REFS = [*map(Ref.of, render_namespace_rights()), _CODE, _DEPLOYMENT]
#: A Deployment that no controller has noticed by then never will be.
_NOTICED_WITHIN = 3.0


def plan_keeper_with(client: Client, record: Record) -> list[ObjectChange]:
    """For when `record` is about to be stored, or deleted."""
    record = cast(ClusterRecord, record)
    others = [other for other in list_records(client, ClusterRecord) if other.name != record.name]
    if record.has_keeper and not record.deleting:
        _refuse_another_account(record, others)
    return plan_keeper(client, [*others, record])


def _refuse_another_account(record: ClusterRecord, others: Sequence[ClusterRecord]) -> None:
    """Under another account the keeper would lose its rights to the clusters that it has."""
    for other in others:
        wanted, present = (one.state.keeper.get("service_account", KEEPER) for one in (record, other))
        if other.has_keeper and not other.deleting and wanted != present:
            raise RayOpsError(
                f"keeper_service_account would be {wanted}, but the namespace's one keeper runs as {present} for "
                f"RayCluster {other.name}. Use the same account, or turn that cluster's keeper off first."
            )


def plan_keeper(client: Client, records: Sequence[ClusterRecord]) -> list[ObjectChange]:
    owners = [record for record in records if record.has_keeper and not record.deleting]
    owners.sort(key=lambda record: (record.metadata.get("creationTimestamp", "~"), record.name))
    forbidden: set[Ref] = set()
    live = read_objects(client, _REFS, forbidden=forbidden)
    ours = {ref: obj for ref, obj in live.items() if obj["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER}
    desired = {Ref.of(obj): obj for obj in _render(client, owners)} if owners else {}
    for ref in desired:
        if ref in live and ref not in ours:
            raise RayOpsError(
                f"{ref.kind} {ref.name} was not made by {MANAGER}, whose keeper needs that name. Remove it."
            )
        if ref in forbidden and _DEPLOYMENT not in live:
            raise needs_admin(client, ref)
    if owners and _release(ours.get(_DEPLOYMENT)) > _release(desired[_DEPLOYMENT]):
        # A newer keeper stays as it is; only its owners change.
        changes = [_update(ref, {}, obj, owners) for ref, obj in ours.items()]
    else:
        changes = [_converge(obj, ours.get(ref), owners) for ref, obj in desired.items() if ref not in forbidden]
        changes += plan_objects((), {ref: obj for ref, obj in ours.items() if ref not in desired})
    return [change for change in changes if change]


class KeeperStart:
    """Passes that end once the keeper is Ready, or say why it is not."""

    def __init__(self, context: Context, timeout: float) -> None:
        self._context = context
        self._timeout = timeout
        self._since = time.monotonic()
        self._diagnoser = Diagnoser(context.client, f"The keeper of namespace {context.client.namespace}", role="Pod")

    def run_pass(self) -> Wait | None:
        client, waited = self._context.client, time.monotonic() - self._since
        live = client.get(DEPLOYMENT, KEEPER)
        status = live.get("status", {}) if live else {}
        current = live and status.get("observedGeneration") == live["metadata"]["generation"]
        if current and status.get("replicas") == status.get("updatedReplicas") == status.get("readyReplicas") == 1:
            return None
        if not status and waited > _NOTICED_WITHIN:
            warning = f"No controller has started Deployment {KEEPER}, so nothing heals between runs yet."
            self._context.warnings.append(warning)
            return None
        refusal = next((c["message"] for c in status.get("conditions", ()) if c["type"] == "ReplicaFailure"), "")
        selector = ",".join(f"{key}={value}" for key, value in LABELS.items())
        pods = [pod for pod in client.list_all(POD, read_pod, labelSelector=selector)[0] if not pod.terminating]
        self._diagnoser.fail_if_hopeless(PodIndex({}), pods if current else [])
        if waited > self._timeout or (refusal and waited > 10):
            if pods:
                raise self._diagnoser.explain(pods, f"is not Ready after {self._timeout:.0f} s")
            raise Stuck(
                f"Deployment {KEEPER} has no Pod: {refusal or 'no reason given'}. Correct that, or set keeper: false."
            )
        return Wait(0.5, f"{KEEPER}: waiting for the keeper to start" if waited > 1 else "")


def _render(client: Client, owners: Sequence[ClusterRecord]) -> list[Json]:
    image, account = (
        next(filter(None, (record.state.keeper.get(option) for record in owners)), "")
        for option in ("image", "service_account")
    )
    head, code = owners[0].spec.head, program.digest()
    deployment = render_deployment(
        code, image or head.ray_container["image"], account or KEEPER, head, openshift=is_openshift(client)
    )
    return [*([] if account else render_namespace_rights()), render_config_map(code), deployment]


def _converge(desired: Json, live: Json | None, owners: Sequence[ClusterRecord]) -> ObjectChange | None:
    ref = Ref.of(desired)
    code = desired["metadata"].get("annotations", {}).get(CODE_KEY)
    has_code = (
        live and live["metadata"].get("annotations", {}).get(CODE_KEY) == code and PROGRAM in live.get("binaryData", {})
    )
    data = (
        {"binaryData": {PROGRAM: base64.b64encode(program.archive()).decode()}} if ref == _CODE and not has_code else {}
    )
    change = plan_object(desired, live)
    body = {**(change.body if change else {}), **data}
    if live:
        return _update(ref, body, live, owners)
    return ObjectChange("create", ref, with_owners(body, _references(owners)))


def _update(ref: Ref, patch: Json, live: Json, owners: Sequence[ClusterRecord]) -> ObjectChange | None:
    metadata = live["metadata"]
    same_owners = {owner["uid"] for owner in metadata.get("ownerReferences", ())} == {owner.uid for owner in owners}
    if same_owners and not patch:
        return None
    conditional = {"resourceVersion": metadata["resourceVersion"], "ownerReferences": _references(owners)}
    return ObjectChange("update", ref, {**patch, "metadata": {**patch.get("metadata", {}), **conditional}}, live)


def _references(owners: Sequence[ClusterRecord]) -> list[Json]:
    """A record that is not stored yet has no UID; the plan is made again once it has."""
    return [{**owner.owner_reference(), "controller": False} for owner in owners if owner.uid]


def _release(deployment: Json | None) -> list[int]:
    version = deployment["metadata"].get("annotations", {}).get(VERSION_KEY, "") if deployment else VERSION
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
