"""The Secret that holds a record's credentials, by placeholder.

New ones are added before the record is written, and old ones taken out after it. So the record's write alone decides
what is stored, and wherever a run is killed, the record finds all that it names.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import zlib
from collections.abc import Callable, Collection

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, owner_uid
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.resources import SECRET
from .encoding import WITHHELD, within_limit
from .placeholders import placeholders_in, with_credentials, with_placeholders, without_lost_state
from .pod_revisions import revisions_note
from .record import AnyRecord, Record, withheld_name


class NotWhole(RayOpsError):
    #: Another run may have replaced the record between the two reads, or be about to write the keeper's Role.
    patience = 3.0

    def __init__(self, record: Record) -> None:
        again = "remove it with state: absent and run it again" if record.KIND == "RayJob" else "deploy its manifest"
        super().__init__(
            f"{record.KIND} {record.name} has a placeholder, withheld-..., where a credential belongs, and Secret "
            f"{withheld_name(record.KIND, record.name)} cannot be read or does not hold that credential. Ask for the "
            f"right to get that Secret, restore it, or {again} with the real values."
        )


def require_whole(record: Record) -> None:
    """Before anything is made from a record. Whoever may not read its Secret can still look at it."""
    if placeholders_in(record):
        raise NotWhole(record)


def is_withholding(record: Record) -> bool:
    return WITHHELD in record.metadata.get("annotations", {})


def withholding(record: AnyRecord, note: str | None = "{}") -> AnyRecord:
    """From its next write on. None takes the mark off."""
    annotations = {**record.metadata.get("annotations", {}), WITHHELD: note}
    kept = {key: value for key, value in annotations.items() if value is not None}
    return dataclasses.replace(record, metadata={**record.metadata, "annotations": kept})


def completed(client: Client, record: AnyRecord) -> AnyRecord:
    """With its credentials, as far as the caller may read them."""
    if not is_withholding(record) or not placeholders_in(record):
        return record
    try:
        secret = client.get(SECRET, withheld_name(record.KIND, record.name))
    except ApiError as error:
        if not error.is_permission:
            raise
        return record
    record = without_lost_state(with_credentials(record, _decoded(secret or {})))
    is_adrift = secret and record.withheld and owner_uid(secret) != record.uid
    return dataclasses.replace(record, needs_mending=True) if is_adrift else record


def write_withholding(client: Client, record: AnyRecord, write: Callable[[AnyRecord], AnyRecord]) -> AnyRecord:
    """`write` stores the record as it is given, and returns it as it was stored."""
    within_limit(record.document)
    public = with_placeholders(record)
    used = placeholders_in(public)
    public = withholding(public, revisions_note(client, record, public) if used else None)
    added = public.withheld.keys() - record.withheld.keys()
    is_touched = record.needs_mending or public.withheld.keys() != record.withheld.keys()
    secret = client.get(SECRET, withheld_name(record.KIND, record.name)) if is_touched else None
    if added:
        secret = _add(client, record, secret, public.withheld)
    try:
        stored = write(public)
    except ApiError as error:
        if secret and added and error.status < 500 and not error.repeated:
            _keep_only(client, secret, secret["data"].keys() - added)
        raise
    if secret and _is_ours(secret):
        # Whoever has added the others read the record before this write, and so cannot write it any more.
        _keep_only(client, secret, used, stored.owner_references())
    return with_credentials(stored, public.withheld)


def has_outdated_note(client: Client, record: Record) -> bool:
    """Of its Pods' revisions, which a write of the status alone would leave as it is."""
    note = record.metadata.get("annotations", {}).get(WITHHELD)
    return note is not None and note != revisions_note(client, record, with_placeholders(record))


def forget_withheld(client: Client, record: Record) -> None:
    """For an object that lives on and is a record no more."""
    secret = client.get(SECRET, withheld_name(record.KIND, record.name)) if is_withholding(record) else None
    if secret and _is_ours(secret):
        _keep_only(client, secret, ())


def _add(client: Client, record: Record, secret: Json | None, withheld: Json) -> Json:
    name = withheld_name(record.KIND, record.name)
    # Packed, since it has to hold a long script's last version beside the new one.
    data = {
        key: base64.b64encode(zlib.compress(json.dumps(entry).encode())).decode() for key, entry in withheld.items()
    }
    if not secret:
        metadata = {"name": name, "labels": record.labels(), "ownerReferences": record.owner_references()}
        return client.create(SECRET, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    if not _is_ours(secret):
        raise RayOpsError(
            f"Secret {name} was not made by {MANAGER}, which needs that name for the credentials of {record.KIND} "
            f"{record.name}. Remove it, or choose another name."
        )
    is_own = owner_uid(secret) in ("", record.uid) or record.withheld.keys() & secret.get("data", {}).keys()
    patched = is_own and client.patch(SECRET, name, {"metadata": {"uid": secret["metadata"]["uid"]}, "data": data})
    if not patched:
        # The garbage collector is about to take it, or another run has just made the record.
        raise Conflict(f"update Secret {name}", 409, "Conflict", "it belongs to another record of that name")
    return dict(patched)


def _keep_only(client: Client, secret: Json, used: Collection[str], owners: list[Json] | None = None) -> None:
    """The next write that changes a credential catches up on whatever fails here."""
    metadata, unused = secret["metadata"], [key for key in secret.get("data", {}) if key not in used]
    adopts = {"ownerReferences": owners} if owners and owners[0]["uid"] != owner_uid(secret) else {}
    with contextlib.suppress(ApiError):
        if len(unused) == len(secret.get("data", {})):
            client.delete(SECRET, metadata["name"], metadata["uid"], metadata.get("resourceVersion", ""))
        elif unused or adopts:
            patch = {"metadata": {"uid": metadata["uid"], **adopts}, "data": dict.fromkeys(unused)}
            client.patch(SECRET, metadata["name"], patch)


def _is_ours(secret: Json) -> bool:
    return bool(secret["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER)


def _decoded(secret: Json) -> Json:
    withheld = {}
    for key, packed in secret.get("data", {}).items():
        with contextlib.suppress(ValueError, TypeError, zlib.error):
            digest, real = json.loads(zlib.decompress(base64.b64decode(packed)))
            withheld[key] = [digest, real]
    return withheld
