"""Keeps the record of a RayJob or a RayService in a ConfigMap."""

from __future__ import annotations

import json
from functools import partial

from .._common.objects import Json
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.resources import CONFIG_MAP
from .encoding import FORMAT, RECORD_LABEL, compact, decoding, kept_metadata, within_limit
from .workload import Workload, holder_name


def read_workload(client: Client, kind: str, name: str) -> Workload | None:
    found = client.get(CONFIG_MAP, holder_name(kind, name))
    return _decode(kind, found) if found else None


def list_workloads(client: Client, kind: str) -> list[Workload]:
    return client.list_all(CONFIG_MAP, partial(_decode, kind), labelSelector=f"{RECORD_LABEL}={kind.lower()}")[0]


def write_workload(client: Client, workload: Workload) -> Workload:
    """Creates it, or updates it if nobody else has since it was read; otherwise raises Conflict."""
    labels = {**workload.metadata.get("labels", {}), **workload.object_labels(), RECORD_LABEL: workload.kind.lower()}
    body = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {**workload.metadata, "name": holder_name(workload.kind, workload.name), "labels": labels},
        "data": {
            "format": str(FORMAT),
            "manifest": within_limit(workload.document),
            "generation": str(workload.generation),
            "status": compact(workload.status),
            "state": compact(workload.state),
            **({"logs": workload.logs} if workload.logs else {}),
        },
    }
    try:
        return _decode(workload.kind, (client.update if workload.uid else client.create)(CONFIG_MAP, body))
    except ApiError as error:
        if error.status == 404 and workload.uid:
            raise Conflict(f"update the record of {workload.name}", 409, error.reason, error.message) from error
        raise


def delete_workload(client: Client, workload: Workload) -> None:
    client.delete(CONFIG_MAP, holder_name(workload.kind, workload.name), workload.uid)


def _decode(kind: str, config_map: Json) -> Workload:
    data = config_map.get("data", {})
    with decoding("ConfigMap", config_map["metadata"], data.get("format"), kind.lower()):
        workload = Workload(
            document=json.loads(data["manifest"]),
            generation=int(data["generation"]),
            status=dict(json.loads(data["status"])),
            state=dict(json.loads(data["state"])),
            logs=data.get("logs", ""),
            metadata=kept_metadata(config_map),
        )
        if holder_name(workload.kind, workload.name) != config_map["metadata"]["name"] or not workload.spec:
            raise ValueError("another manifest")
        return workload
