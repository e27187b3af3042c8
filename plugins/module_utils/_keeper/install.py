"""Installs, upgrades and removes the namespace's keeper, which belongs to all the records that opted in."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, Ref, owner_in
from .._engine.objects.live import changes_nothing, needs_admin, read_objects
from .._engine.objects.plan import ObjectChange, plan_object, plan_objects, with_owners
from .._kinds.raycluster.edit.surroundings import is_openshift, read_limit_ranges
from .._kube.client import Client
from .._kube.resources import DEPLOYMENT, POD
from .._ray.pods import Pod, read_pod
from .._render.autoscaler_link import keeper_host
from .._render.labels import NODE_TYPE
from .._render.objects.keeper_rights import KEEPER, VERSION_KEY, render_namespace_rights
from .._store.assignment import Assignment, list_assignments
from .._store.raycluster import ClusterRecord
from .._store.record import Record
from .._store.records import list_records
from . import program
from .certificate import fresh_certificate
from .deployment import (
    CODE_KEY,
    PROGRAM,
    VERSION,
    like_head,
    render_api,
    render_config_map,
    render_deployment,
)
from .succession import with_strategy

_CODE, _DEPLOYMENT = Ref("v1", "ConfigMap", KEEPER), Ref(DEPLOYMENT.api_version, DEPLOYMENT.kind, KEEPER)
_ACCOUNT = Ref("v1", "ServiceAccount", KEEPER)
_REFS = [*map(Ref.of, [*render_namespace_rights(), *render_api()]), _CODE, _DEPLOYMENT]
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


class KeeperOwner(NamedTuple):
    """A cluster's record, or an assignment."""

    title: str
    ref: Ref
    metadata: Json
    options: Json
    like_head: Json
    #: Whether an autoscaler of its asks the keeper.
    needs_api: bool


class Installation(NamedTuple):
    """The keeper's objects.

    They are read before its owners are listed. A claim that is made in between is then either in the list, or makes
    the writes fail.
    """

    live: dict[Ref, Json]
    #: The Roles and RoleBindings that the caller may not read.
    forbidden: set[Ref]


def read_installation(client: Client) -> Installation:
    forbidden: set[Ref] = set()
    live = read_objects(client, _REFS, forbidden=forbidden)
    # A claim cannot save one that is going. Its create fails, and is planned again, until it has gone.
    return Installation(
        {ref: obj for ref, obj in live.items() if "deletionTimestamp" not in obj["metadata"]}, forbidden
    )


def keeper_owners(clusters: Iterable[ClusterRecord], assignments: Sequence[Assignment]) -> list[KeeperOwner]:
    """Oldest first."""
    assigned = {owner_in(one.metadata) for one in assignments} - {""}
    owners = [
        KeeperOwner(
            f"{one.KIND} {one.name}",
            one.ref,
            one.metadata,
            one.state.keeper,
            like_head(one.spec.head),
            one.spec.settings.autoscaler_via_keeper,
        )
        for one in clusters
        if one.has_keeper and not (one.deleting or one.is_kept_with_its_owner or owner_in(one.metadata) in assigned)
    ]
    owners += [
        KeeperOwner(f"{one.kind} {one.name}", one.ref, one.metadata, one.options, one.like_head, one.needs_api)
        for one in assignments
    ]
    return sorted(owners, key=lambda owner: (owner.metadata.get("creationTimestamp", "~"), owner.ref.name))


def plan_keeper_with(client: Client, record: Record) -> list[ObjectChange]:
    """For when a cluster's record is about to be stored, or deleted."""
    if record.is_kept_with_its_owner:
        return []
    installation = read_installation(client)
    others = [other for other in list_records(client, ClusterRecord) if other.name != record.name]
    owners = keeper_owners([*others, cast(ClusterRecord, record)], list_assignments(client))
    refuse_another_account(record.ref, owners)
    return plan_keeper(client, owners, installation)


def refuse_another_account(newcomer: Ref, owners: Sequence[KeeperOwner]) -> None:
    """Under another account the keeper would lose its rights to the records that it has."""
    accounts = {owner.ref: owner.options.get("service_account") or KEEPER for owner in owners}
    for other in owners if newcomer in accounts else ():
        if accounts[other.ref] != accounts[newcomer]:
            raise RayOpsError(
                f"keeper_service_account would be {accounts[newcomer]}, but the namespace's one keeper runs as "
                f"{accounts[other.ref]} for {other.title}. Use the same account, or turn the keeper off there first."
            )


def plan_keeper(
    client: Client, owners: Sequence[KeeperOwner], installation: Installation | None = None
) -> list[ObjectChange]:
    live, forbidden = installation or read_installation(client)
    ours = {ref: obj for ref, obj in live.items() if obj["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER}
    desired = {Ref.of(obj): obj for obj in _render(client, owners)} if owners else {}
    for ref in desired:
        if ref in live and ref not in ours:
            raise RayOpsError(
                f"{ref.kind} {ref.name} was not made by {MANAGER}, whose keeper needs that name. Remove it."
            )
        if ref in forbidden and _DEPLOYMENT not in live:
            raise needs_admin(client, ref)
    claims = ours[_DEPLOYMENT]["metadata"].get("ownerReferences", ()) if _DEPLOYMENT in ours else ()
    unread = [claim for claim in claims if claim["uid"] in client.unreadable]
    is_newer = owners and _release(ours.get(_DEPLOYMENT)) > _release(desired[_DEPLOYMENT])
    # A record that cannot be read keeps its claim.
    owners = [*owners, *(KeeperOwner("", Ref(c["apiVersion"], c["kind"], c["name"]), c, {}, {}, False) for c in unread)]
    if is_newer or (unread and not desired):
        # The keeper stays as it is; only its owners change.
        changes = [_update(ref, {}, obj, owners) for ref, obj in ours.items()]
    else:
        changes = []
        if _ACCOUNT in desired and _ACCOUNT not in ours and _account_of(ours.get(_DEPLOYMENT)) == KEEPER:
            # The garbage collector takes them in any order, and the Pod's token has ended with its account.
            changes.append(ObjectChange("delete", _DEPLOYMENT, {}, ours.pop(_DEPLOYMENT)))
        changes += [
            _converge(client, obj, ours.get(ref), owners) for ref, obj in desired.items() if ref not in forbidden
        ]
        changes += plan_objects((), {ref: obj for ref, obj in ours.items() if ref not in desired})
    # A record that is not stored yet is missing from the owners, so an update of those may only seem empty.
    settled = all(owner.metadata.get("uid") for owner in owners)
    return [c for c in changes if c and not (settled and c.ref == _DEPLOYMENT and changes_nothing(client, c))]


def _render(client: Client, owners: Sequence[KeeperOwner]) -> list[Json]:
    image, account = (
        next(filter(None, (owner.options.get(option) for owner in owners)), "")
        for option in ("image", "service_account")
    )
    code, serves_api = program.digest(), any(owner.needs_api for owner in owners)
    head, limits = _head_to_follow(client, owners), read_limit_ranges(client) or ()
    deployment = render_deployment(
        code, image, account or KEEPER, head, limits, openshift=is_openshift(client), serves_api=serves_api
    )
    rights = [] if account else render_namespace_rights()
    return [*rights, *(render_api() if serves_api else []), render_config_map(code), deployment]


def head_pods(client: Client) -> list[Pod]:
    return client.list_all(POD, read_pod, labelSelector=f"{MANAGED_BY}={MANAGER},{NODE_TYPE}=head")[0]


def _head_to_follow(client: Client, owners: Sequence[KeeperOwner]) -> Json:
    """The oldest owner's, but one mistyped image must not leave the whole namespace without a keeper."""
    heads, failing = [owner.like_head for owner in owners], set()
    if len({head["container"]["image"] for head in heads}) > 1:
        failing = {pod.image for pod in head_pods(client) if pod.ray and pod.ray.reason in _CANNOT_PULL}
    return next((head for head in heads if head["container"]["image"] not in failing), heads[0])


def _content(client: Client, desired: Json, live: Json) -> Json:
    """What is made only when it has to be written."""
    if desired["kind"] == "Secret":
        data = fresh_certificate(live.get("data", {}), keeper_host(client.namespace), client.now())
        return {"data": data} if data else {}
    if desired["kind"] != "ConfigMap":
        return {}
    is_current = live.get("metadata", {}).get("annotations", {}).get(CODE_KEY) == program.digest()
    has_code = is_current and PROGRAM in live.get("binaryData", {})
    return {} if has_code else {"binaryData": {PROGRAM: base64.b64encode(program.archive()).decode()}}


def _converge(client: Client, desired: Json, live: Json | None, owners: Sequence[KeeperOwner]) -> ObjectChange | None:
    ref, data = Ref.of(desired), _content(client, desired, live or {})
    change = plan_object(with_strategy(client, desired, live) if live and ref == _DEPLOYMENT else desired, live)
    body = {**(change.body if change else {}), **data}
    if live:
        return _update(ref, body, live, owners)
    return ObjectChange("create", ref, with_owners(body, _references(owners)))


def _update(ref: Ref, patch: Json, live: Json, owners: Sequence[KeeperOwner]) -> ObjectChange | None:
    metadata = live["metadata"]
    present = {owner["uid"] for owner in metadata.get("ownerReferences", ())}
    if present == {owner.metadata.get("uid") for owner in owners} and not patch:
        return None
    conditional = {"resourceVersion": metadata["resourceVersion"], "ownerReferences": _references(owners)}
    return ObjectChange("update", ref, {**patch, "metadata": {**patch.get("metadata", {}), **conditional}}, live)


def _references(owners: Sequence[KeeperOwner]) -> list[Json]:
    """A record that is not stored yet has no UID; the plan is made again once it has."""
    return [
        {**owner.ref.as_owner(owner.metadata["uid"]), "controller": False}
        for owner in owners
        if owner.metadata.get("uid")
    ]


def _account_of(deployment: Json | None) -> str:
    return str(deployment["spec"]["template"]["spec"].get("serviceAccountName", "")) if deployment else ""


def _release(deployment: Json | None) -> list[int]:
    version = deployment["metadata"].get("annotations", {}).get(VERSION_KEY, "") if deployment else VERSION
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
