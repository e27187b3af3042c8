"""A job's uploaded code, kept in a ConfigMap so that the keeper can submit it."""

from __future__ import annotations

import base64

from .._common.errors import RayOpsError
from .._common.objects import Json, Ref
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP
from .record import Record

#: A ConfigMap holds 1 MiB.
MOST_CODE_BYTES = 1_000_000


def code_ref(record: Record) -> Ref:
    return Ref("v1", "ConfigMap", f"{record.ref.name}-code")


def render_code(record: Record, digest: str, package: bytes) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": code_ref(record).name, "labels": record.labels()},
        "data": {"digest": digest},
        "binaryData": {"code": base64.b64encode(package).decode()},
    }


def read_code(client: Client, record: Record, digest: str) -> bytes:
    name = code_ref(record).name
    live = client.get(CONFIG_MAP, name) or {}
    if live.get("data", {}).get("digest") != digest or "code" not in live.get("binaryData", {}):
        raise RayOpsError(
            f"ConfigMap {name} does not hold the code of {record.KIND} {record.name}. Run its task again, with "
            "working_dir."
        )
    return base64.b64decode(live["binaryData"]["code"])
