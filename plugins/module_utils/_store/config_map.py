"""A Record as a ConfigMap, which needs no CRD."""

from __future__ import annotations

import json

from .._common.objects import Json
from .encoding import RECORD_LABEL, compact, decoding, format_of, kept_metadata, within_limit
from .mending import mended
from .record import AnyRecord, Record


def encode(record: Record) -> Json:
    labels = {**record.metadata.get("labels", {}), **record.labels(), RECORD_LABEL: record.KIND.lower()}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {**record.metadata, "name": record.ref.name, "labels": labels},
        "data": {
            "format": format_of(record.metadata),
            "manifest": within_limit(record.document),
            "generation": str(record.generation),
            "status": compact(record.status),
            "state": compact(record.state.to_json()),
            **({"logs": record.logs} if record.logs else {}),
        },
    }


def decode(kind: type[AnyRecord], config_map: Json) -> AnyRecord:
    data = config_map.get("data", {})
    with decoding("ConfigMap", config_map["metadata"], data.get("format"), kind.KIND.lower()):
        record = kind(
            document=json.loads(data["manifest"]),
            generation=int(data["generation"]),
            status=dict(json.loads(data["status"])),
            state=kind.STATE.from_json(json.loads(data["state"])),
            metadata=kept_metadata(config_map),
            logs=data.get("logs", ""),
        )
        cluster = record.cluster_fields()
        is_whole = record.document["spec"] and (not cluster or "headGroupSpec" in cluster)
        if record.ref.name != config_map["metadata"]["name"] or not is_whole:
            raise ValueError("another manifest")
        return mended(record)
