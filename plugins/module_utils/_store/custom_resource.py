"""A Record as a real RayCluster, which Ray's autoscaler can read and patch."""

from __future__ import annotations

import json

from .._common.objects import MANAGER, Json
from .._kube.client import Client
from .._kube.resources import RAY_CLUSTER
from .encoding import RECORD_LABEL, STATE_LABEL, WITHHELD, compact, decoding, format_of, kept_metadata, within_limit
from .mending import mended
from .placeholders import with_credentials
from .raycluster import ClusterRecord, ClusterState
from .record import IN_RAYCLUSTER, Record

_FORMAT_KEY, _STATE_KEY = "rayops.k8s/format", "rayops.k8s/state"
#: KubeRay's CRD has no such status fields, and drops them. The first is always written.
_OUR_STATUS_FIELDS = ("outdatedPods", "stalePods", "workersWithoutSelfDrain", "expiresAt")


def is_record(raycluster: Json) -> bool:
    return RECORD_LABEL in raycluster["metadata"].get("labels", {})


def write(client: Client, record: Record) -> ClusterRecord:
    within_limit(record.document)
    written = record.document["metadata"]
    notes = {key: value for key, value in record.metadata.get("annotations", {}).items() if key == WITHHELD}
    notes.update({_FORMAT_KEY: format_of(record.metadata), _STATE_KEY: compact(record.state.to_json())})
    metadata = {
        **record.metadata,
        "name": record.name,
        "labels": {**written.get("labels", {}), RECORD_LABEL: "raycluster", STATE_LABEL: record.standing},
        "annotations": {**written.get("annotations", {}), **notes},
    }
    path = RAY_CLUSTER.path(client.namespace, record.name if record.uid else "")
    body = {**record.document, "metadata": metadata}
    # Strict, or an older CRD would drop the fields that it does not know without a word.
    query = {"fieldValidation": "Strict"}
    return decode(client.request("PUT" if record.uid else "POST", path, f"RayCluster {record.name}", body, query))


def write_status(client: Client, record: ClusterRecord, status: Json) -> ClusterRecord:
    is_dropped = record.status and _OUR_STATUS_FIELDS[0] not in record.status
    ignored = {"lastUpdateTime", *(_OUR_STATUS_FIELDS if is_dropped else ())}
    if all(status.get(key) == record.status.get(key) for key in {*status, *record.status} - ignored):
        return record
    body = {**record.document, "metadata": record.metadata, "status": status}
    return with_credentials(decode(client.update(RAY_CLUSTER, body, "status")), record.withheld)


def decode(raycluster: Json) -> ClusterRecord:
    metadata = raycluster["metadata"]
    annotations = metadata.get("annotations", {})
    with decoding("RayCluster", metadata, annotations.get(_FORMAT_KEY), "raycluster"):
        written = {
            section: {key: value for key, value in metadata.get(section, {}).items() if not key.startswith(MANAGER)}
            for section in ("labels", "annotations")
        }
        identity = {"name": metadata["name"], "namespace": metadata["namespace"]}
        record = ClusterRecord(
            document={
                "apiVersion": RAY_CLUSTER.api_version,
                "kind": RAY_CLUSTER.kind,
                "metadata": {**identity, **{section: entries for section, entries in written.items() if entries}},
                "spec": raycluster["spec"],
            },
            generation=metadata["generation"],
            status=raycluster.get("status") or {},
            state=ClusterState.from_json(json.loads(annotations[_STATE_KEY])),
            metadata=kept_metadata(raycluster),
            holder=IN_RAYCLUSTER,
        )
        return mended(record)
