"""A job's uploaded code, kept in a Secret so that the keeper can submit it. A folder may well hold a credential."""

from __future__ import annotations

import base64
from typing import Union

from .._common.errors import RayOpsError
from .._common.objects import Json, Ref
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP, SECRET
from .raycronjob import CronRecord
from .rayjob import JobRecord
from .record import Record

#: A Secret holds 1 MiB.
MOST_CODE_BYTES = 1_000_000

WithCode = Union[JobRecord, CronRecord]


def code_ref(record: Record) -> Ref:
    """Earlier releases used a ConfigMap, where the code stays until the keeper's Role lets it read the Secret."""
    in_secret = getattr(record.state, "code_in_secret", False)
    return Ref("v1", "Secret" if in_secret else "ConfigMap", f"{record.ref.name}-code")


def code_refs(record: Record) -> list[Ref]:
    """Wherever the code may be."""
    return [code_ref(record)._replace(kind=kind) for kind in ("Secret", "ConfigMap")]


def render_code(record: WithCode, package: bytes) -> Json:
    ref, digest, code = code_ref(record), record.state.package, base64.b64encode(package).decode()
    head = {"apiVersion": "v1", "kind": ref.kind, "metadata": {"name": ref.name, "labels": record.labels()}}
    if record.state.code_in_secret:
        return {**head, "data": {"digest": base64.b64encode(digest.encode()).decode(), "code": code}}
    return {**head, "data": {"digest": digest}, "binaryData": {"code": code}}


def stored_code(client: Client, record: WithCode) -> bytes | None:
    """None unless what is stored is the code that the record names."""
    live = client.get(SECRET if record.state.code_in_secret else CONFIG_MAP, code_ref(record).name) or {}
    data = {**live.get("data", {}), **live.get("binaryData", {})}
    is_current = data.get("digest") == render_code(record, b"")["data"]["digest"]
    return base64.b64decode(data["code"]) if is_current and "code" in data else None


def read_code(client: Client, record: WithCode) -> bytes:
    code, ref = stored_code(client, record), code_ref(record)
    if code is None:
        raise RayOpsError(
            f"{ref.kind} {ref.name} does not hold the code of {record.KIND} {record.name}. Run its task again, with "
            "working_dir."
        )
    return code
