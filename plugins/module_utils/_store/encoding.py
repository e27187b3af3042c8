"""What the kinds of record have in common."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager

from .._common.errors import RayOpsError
from .._common.objects import MANAGER, Json
from .._manifest.limits import MAX_SPEC_BYTES

#: Only a record with placeholders has the second, so that an earlier release refuses it and still opens the others.
FORMAT, FORMAT_WITH_PLACEHOLDERS = 1, 2
#: The annotation of such a record.
WITHHELD = "rayops.k8s/withheld"
RECORD_LABEL, STATE_LABEL = "rayops.k8s/record", "rayops.k8s/state"


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def within_limit(document: Json) -> str:
    text = compact(document)
    if len(text) > MAX_SPEC_BYTES:
        raise RayOpsError(
            f"{document['kind']} {document['metadata']['name']} takes {len(text)} bytes as JSON; its record holds "
            f"{MAX_SPEC_BYTES}. Move long scripts and data into a ConfigMap and mount that."
        )
    return text


def format_of(metadata: Json) -> str:
    return str(FORMAT_WITH_PLACEHOLDERS if WITHHELD in metadata.get("annotations", {}) else FORMAT)


def kept_metadata(obj: Json) -> Json:
    return {key: value for key, value in obj["metadata"].items() if key != "managedFields"}


@contextmanager
def decoding(kind: str, metadata: Json, stored_format: str | None, label: str) -> Iterator[None]:
    """Refuses what is not ours or is too new, and reports a failure to parse as damage."""
    where = f"{kind} {metadata['name']} in namespace {metadata['namespace']}"
    if metadata.get("labels", {}).get(RECORD_LABEL) != label:
        raise RayOpsError(
            f"{where} was not made by {MANAGER}, which needs that name for its record. "
            "Remove it, or choose another name."
        )
    try:
        if int(stored_format or "") > FORMAT_WITH_PLACEHOLDERS:
            raise RayOpsError(f"{where} has format {stored_format}, from a newer release. Upgrade {MANAGER}.")
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RayOpsError(
            f"{where} is a record of {MANAGER}, but it is damaged. Restore it, or delete it, which also deletes "
            "its Pods, and deploy again."
        ) from error
