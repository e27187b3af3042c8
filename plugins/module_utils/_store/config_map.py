"""A Record as a ConfigMap, which needs no CRD."""

from __future__ import annotations

import json

from .._common.objects import MANAGED_BY, MANAGER, Json
from .._render.labels import CLUSTER
from .encoding import FORMAT, RECORD_LABEL, compact, decoding, kept_metadata, record_name, within_limit
from .raycluster import Record, RecordState


def encode(record: Record) -> Json:
    ours = {CLUSTER: record.name, MANAGED_BY: MANAGER, RECORD_LABEL: "raycluster"}
    labels = {**record.metadata.get("labels", {}), **ours}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {**record.metadata, "name": record_name(record.name), "labels": labels},
        "data": {
            "format": str(FORMAT),
            "manifest": within_limit(record.document),
            "generation": str(record.generation),
            "status": compact(record.status),
            "state": compact(record.state.to_json()),
        },
    }


def decode(config_map: Json) -> Record:
    data = config_map.get("data", {})
    with decoding("ConfigMap", config_map["metadata"], data.get("format"), "raycluster"):
        record = Record(
            document=json.loads(data["manifest"]),
            generation=int(data["generation"]),
            status=dict(json.loads(data["status"])),
            state=RecordState.from_json(json.loads(data["state"])),
            metadata=kept_metadata(config_map),
        )
        if record_name(record.name) != config_map["metadata"]["name"] or "headGroupSpec" not in record.document["spec"]:
            raise ValueError("another cluster's manifest")
        return record
