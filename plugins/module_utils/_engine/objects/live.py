"""Reads plain objects, and is their one writer."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._kube.client import Client
from ..._kube.errors import ApiError, Conflict
from ..._kube.parallel import in_parallel
from ..._kube.resources import Resource
from ..actions import ActionLog
from .fields import FIELDS
from .plan import ObjectChange

_ABSENT = re.compile(r'"([^"]+)" not found|no PriorityClass with name (\S+)')


def needs_admin(client: Client, ref: Ref) -> RayOpsError:
    return RayOpsError(
        f"Autoscaling and the keeper need {ref.kind} {ref.name}, and these credentials may not manage Roles in "
        f"namespace {client.namespace}. Use the namespace's admin role, or name ServiceAccounts made beforehand: "
        "the head's serviceAccountName for the autoscaler, and keeper_service_account for the keeper."
    )


def resource_of(client: Client, ref: Ref) -> Resource:
    resource = client.resource(ref.api_version, ref.kind)
    if resource is None:
        raise RayOpsError(
            f"{ref.kind} {ref.name} needs the API {ref.api_version}, and this Kubernetes cluster does not serve "
            f"that kind. Install the software that brings its CRD, or take that feature out of the manifest."
        )
    return resource


def read_objects(
    client: Client, wanted: Iterable[Ref], earlier: Iterable[Ref] = (), forbidden: set[Ref] | None = None
) -> dict[Ref, Json]:
    """`earlier` are objects that an earlier spec made; their kind may have been uninstalled since.

    If `forbidden` is given, it gets the Roles that the caller may not read, since `edit` has no right to them. For the
    keeper it gets any such object, since a run with `edit` makes objects that it cannot add to the keeper's Role.
    """
    refs = {ref: resource_of(client, ref) for ref in wanted}
    for ref in earlier:
        resource = client.resource(ref.api_version, ref.kind)
        if resource:
            refs[ref] = resource

    def read(ref: Ref) -> Json | None:
        try:
            return client.get(refs[ref], ref.name)
        except ApiError as error:
            is_expected = client.is_keeper or ref.kind in ("Role", "RoleBinding")
            if forbidden is None or not (error.is_permission and is_expected):
                raise
            forbidden.add(ref)
            return None

    return {ref: live for ref, live in zip(refs, in_parallel(read, list(refs))) if live}


def write_objects(client: Client, changes: Iterable[ObjectChange], log: ActionLog, reason: str = "") -> None:
    for change in changes:
        write_object(client, change)
        log.add_object(change, reason)


def write_object(client: Client, change: ObjectChange) -> Json | None:
    """Returns the object as it is now. Raises Conflict if it has changed since it was read."""
    client = client.in_namespace(change.namespace or client.namespace)
    resource, name = resource_of(client, change.ref), change.ref.name
    if change.verb == "update":
        if patched := client.patch(resource, name, change.body):
            return patched
        raise Conflict(f"update {resource.kind} {name}", 409, "Conflict", "it has been deleted")
    if change.live:
        client.delete(resource, name, change.live["metadata"]["uid"], change.live["metadata"]["resourceVersion"])
    return None if change.verb == "delete" else create_once(client, resource, change.body)


def create_once(client: Client, resource: Resource, body: Json) -> Json:
    try:
        return client.create(resource, body)
    except Conflict:
        # Our own create, whose answer was lost, or the same one by another run.
        live = client.get(resource, body["metadata"]["name"])
        if live and _owners(live) == _owners(body) and "deletionTimestamp" not in live["metadata"]:
            return live
        raise


def _owners(obj: Json) -> set[str]:
    """All of them, since each is a claim on the keeper's objects."""
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()}


def try_object(client: Client, change: ObjectChange, coming: Collection[Ref] = ()) -> Json:
    """Has the server check the change, and returns the object as it would be. `coming` do not exist yet."""
    trial = client.in_namespace(change.namespace or client.namespace).dry_run()
    if change.verb in ("update", "delete"):
        return write_object(trial, change) or {}
    # A replacement is validated before the server finds its name taken.
    return try_create(partial(trial.create, resource_of(trial, change.ref), change.body), coming) or change.body


def try_create(create: Callable[[], Json], coming: Collection[Ref]) -> Json | None:
    """None where the server's refusal says nothing about the real run."""
    try:
        return create()
    except ApiError as error:
        absent = _ABSENT.search(error.message)
        if isinstance(error, Conflict) or (absent and any(ref.name == (absent[1] or absent[2]) for ref in coming)):
            return None
        raise


def changes_nothing(client: Client, change: ObjectChange) -> bool:
    """Defaults and webhooks can make an object look different for ever; the server knows whether an update is one."""
    return change.verb == "update" and _content(try_object(client, change)) == _content(change.live or {})


def _content(live: Json) -> Json:
    metadata = live.get("metadata", {})
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != FIELDS}
    return {**live, "status": None, "metadata": [metadata.get("labels"), annotations, metadata.get("ownerReferences")]}
