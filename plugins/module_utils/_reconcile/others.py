"""The other documents of a manifest file: applied if they differ, never owned, never deleted."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .._common.objects import Json, Ref
from .._kinds.raycluster.model import ObjectChange
from .._kinds.raycluster.observe import resource_of
from .._kinds.raycluster.preflight import try_create
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.parallel import in_parallel
from .fields import FIELDS, merge_patch, with_fields

_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "ownerReferences")


class OtherChange(NamedTuple):
    #: Bound to the document's own namespace.
    client: Client
    change: ObjectChange


def plan_others(client: Client, documents: Sequence[Json]) -> list[OtherChange]:
    """Namespaces come first, since the others may be in them."""
    planned = [change for change in in_parallel(partial(_plan, client), documents) if change]
    return sorted(planned, key=lambda other: other.change.ref.kind != "Namespace")


def check_others(others: Sequence[OtherChange]) -> None:
    coming = {ref.name for ref in created(others)}
    for client, change in others:
        if change.verb == "create":
            try_create(partial(client.dry_run().create, resource_of(client, change.ref), change.body), coming)


def created(others: Sequence[OtherChange]) -> set[Ref]:
    return {other.change.ref for other in others if other.change.verb == "create"}


def apply_other(other: OtherChange) -> None:
    client, change = other
    resource = resource_of(client, change.ref)
    if change.verb == "create":
        # Another run may just have made it; if it differs, the next run corrects it.
        with contextlib.suppress(Conflict):
            client.create(resource, change.body)
    else:
        client.patch(resource, change.ref.name, change.body)


def _plan(client: Client, document: Json) -> OtherChange | None:
    client = client.in_namespace(document["metadata"].get("namespace") or client.namespace)
    ref, desired = Ref.of(document), _as_stored(document)
    resource = resource_of(client, ref)
    try:
        live = client.get(resource, ref.name)
    except ApiError as error:
        # `edit` may not read a Namespace object in every setup; the cluster's own must exist to be usable at all.
        if ref.kind == "Namespace" and ref.name == client.namespace and error.is_permission:
            return None
        raise
    if live is None:
        return OtherChange(client, ObjectChange("create", ref, with_fields(desired)))
    patch = merge_patch(desired, live)
    if not patch:
        return None
    del patch["metadata"]["resourceVersion"]
    # Defaults and webhooks can make any kind look different for ever; the server knows whether it is.
    would_be = client.dry_run().patch(resource, ref.name, patch) or {}
    if _content(would_be) == _content(live):
        return None
    return OtherChange(client, ObjectChange("update", ref, patch, live))


def _as_stored(document: Json) -> Json:
    stored = {key: value for key, value in document.items() if key != "status"}
    stored["metadata"] = {key: value for key, value in document["metadata"].items() if key not in _SET_BY_SERVER}
    if document["kind"] == "Secret" and isinstance(stored.get("stringData"), dict):
        plain = stored.pop("stringData")
        encoded = {key: base64.b64encode(str(value).encode()).decode() for key, value in plain.items()}
        stored["data"] = {**(stored.get("data") or {}), **encoded}
    return stored


def _content(live: Json) -> Json:
    metadata = live.get("metadata", {})
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != FIELDS}
    return {**live, "status": None, "metadata": [metadata.get("labels"), annotations]}
