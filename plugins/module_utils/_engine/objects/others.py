"""The other documents of a manifest file: applied if they differ, never owned, never deleted."""

from __future__ import annotations

import base64
from collections.abc import Sequence, Set
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGER, Json, Ref
from ..._common.words import listed
from ..._kube.client import Client
from ..._kube.errors import ApiError
from ..._kube.parallel import in_parallel
from ..._store.record import AnyRecord
from .live import changes_nothing, resource_of, try_object
from .plan import ObjectChange, plan_object

_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "ownerReferences")


def plan_others(client: Client, documents: Sequence[Json]) -> list[ObjectChange]:
    """Checked by the server. Namespaces come first, since the others may be in them."""
    planned = [change for change in in_parallel(partial(_plan, client), documents) if change]
    for change in planned:
        if change.verb == "create":
            try_object(client, change, created(planned))
    return sorted(planned, key=lambda change: change.ref.kind != "Namespace")


def created(changes: Sequence[ObjectChange]) -> frozenset[Ref]:
    return frozenset(change.ref for change in changes if change.verb == "create")


def refuse_taken_names(generated: Set[Ref], documents: Set[Ref]) -> None:
    taken = sorted(f"{ref.kind} {ref.name}" for ref in generated & documents)
    if taken:
        raise RayOpsError(
            f"The file has a document for {listed(taken)}, and {MANAGER} generates an object of that name. Rename the "
            "document, or remove it. To shape a generated Service, use headService or serveService in the manifest."
        )


def with_others(record: AnyRecord, documents: Sequence[Json]) -> AnyRecord:
    names = [f"{other['kind']} {other['metadata']['name']}" for other in documents]
    return record.with_state(others=tuple(dict.fromkeys([*record.state.others, *names])))


def _plan(client: Client, document: Json) -> ObjectChange | None:
    client = client.in_namespace(document["metadata"].get("namespace") or client.namespace)
    ref = Ref.of(document)
    try:
        live = client.get(resource_of(client, ref), ref.name)
    except ApiError as error:
        # `edit` may not read a Namespace object in every setup; the cluster's own must exist to be usable at all.
        if ref.kind == "Namespace" and ref.name == client.namespace and error.is_permission:
            return None
        raise
    change = plan_object(as_stored(document), live, is_generated=False)
    if change and live:
        del change.body["metadata"]["resourceVersion"]
        if changes_nothing(client, change):
            return None
    return change and change._replace(namespace=client.namespace)


def as_stored(document: Json) -> Json:
    stored = {key: value for key, value in document.items() if key != "status"}
    stored["metadata"] = {key: value for key, value in document["metadata"].items() if key not in _SET_BY_SERVER}
    if document["kind"] == "Secret" and isinstance(stored.get("stringData"), dict):
        plain = stored.pop("stringData")
        encoded = {key: base64.b64encode(str(value).encode()).decode() for key, value in plain.items()}
        stored["data"] = {**(stored.get("data") or {}), **encoded}
    return stored
