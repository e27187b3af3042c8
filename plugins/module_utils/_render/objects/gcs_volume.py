"""GCS fault tolerance on a volume: the claim, and its place in the head."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.fault_tolerance import (
    STORAGE_PATH,
    STORAGE_VARIABLES,
    STORAGE_VOLUME,
    fault_tolerance_options,
    uses_volume,
)
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..labels import RETAIN, object_metadata
from ..pod.containers import default_variables, literals


def render_gcs_claim(spec: ClusterSpec) -> Json | None:
    storage = _storage(spec)
    if not uses_volume(spec) or storage.get("claimName"):
        return None
    metadata = object_metadata(spec, _claim_name(spec))
    if storage.get("deletionPolicy") == "Retain":
        metadata["annotations"] = {RETAIN: "true"}
    claim: Json = {
        "accessModes": list(storage.get("accessModes") or ["ReadWriteOnce"]),
        "resources": {"requests": {"storage": storage.get("size", "1Gi")}},
    }
    if "storageClassName" in storage:
        claim["storageClassName"] = storage["storageClassName"]
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}


def add_gcs_volume(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if not (uses_volume(spec) and group.is_head):
        return
    ray = pod_spec["containers"][0]
    mount = {"name": STORAGE_VOLUME, "mountPath": STORAGE_PATH}
    if _storage(spec).get("subPath"):
        mount["subPath"] = _storage(spec)["subPath"]
    ray.setdefault("volumeMounts", []).append(mount)
    volume = {"name": STORAGE_VOLUME, "persistentVolumeClaim": {"claimName": _claim_name(spec)}}
    pod_spec.setdefault("volumes", []).append(volume)
    default_variables(ray, literals(STORAGE_VARIABLES))


def gcs_volume_inputs(spec: ClusterSpec) -> Json:
    """For the head's revision. The claim's size and policy do not reach the Pod."""
    storage = {"claimName": _claim_name(spec), "subPath": _storage(spec).get("subPath", "")}
    return {"backend": "rocksdb", "storage": storage}


def _storage(spec: ClusterSpec) -> Json:
    storage: Json = fault_tolerance_options(spec).get("storage", {})
    return storage


def _claim_name(spec: ClusterSpec) -> str:
    return str(_storage(spec).get("claimName") or f"{spec.name}-gcs-pvc")
