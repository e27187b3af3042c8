"""A Record as a ConfigMap, which needs no CRD."""

from __future__ import annotations

import dataclasses
import json

from .._common.objects import Json
from .encoding import RECORD_LABEL, STATE_LABEL, compact, decoding, format_of, kept_metadata, within_limit
from .mending import mended
from .record import AnyRecord, Record


def encode(record: Record) -> Json:
    ours = {**record.labels(), RECORD_LABEL: record.KIND.lower(), STATE_LABEL: record.standing}
    labels = {**record.metadata.get("labels", {}), **record.manifest_labels(), **ours}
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
        # Each write adds them anew, so that one which has left the manifest goes.
        labels = record.metadata["labels"].items() - record.manifest_labels().items()
        return mended(dataclasses.replace(record, metadata={**record.metadata, "labels": dict(sorted(labels))}))
