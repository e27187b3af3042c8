"""What a manifest says about GCS fault tolerance, and the rules for it."""

from __future__ import annotations

import re

from ..._common.objects import Json
from ..findings import Findings
from ..variables import has_mount, variable_names
from .model import FAULT_TOLERANCE_ANNOTATION, ClusterSpec

NAMESPACE_ANNOTATION = "ray.io/external-storage-namespace"
ADDRESS_VARIABLE = "RAY_REDIS_ADDRESS"
PASSWORD_VARIABLE = "REDIS_PASSWORD"
USERNAME_VARIABLE = "REDIS_USERNAME"
STORAGE_VOLUME = "gcs-storage"
STORAGE_PATH = "/data/gcs"
STORAGE_VARIABLES = {"RAY_gcs_storage": "rocksdb", "RAY_gcs_storage_path": STORAGE_PATH}

_TIMEOUT_ANNOTATION = "ray.io/gcs-ft-deletion-timeout"
_DEFAULT_CLEANUP_SECONDS = 300
_PATH = "spec.gcsFaultToleranceOptions"
_PARAMS = "spec.headGroupSpec.rayStartParams"
_HEAD_POD = "spec.headGroupSpec.template.spec"
_ENV = f"{_HEAD_POD}.containers[0].env"


def fault_tolerance_options(spec: ClusterSpec) -> Json:
    options: Json = spec.raw.get("gcsFaultToleranceOptions", {})
    return options


def uses_volume(spec: ClusterSpec) -> bool:
    return fault_tolerance_options(spec).get("backend") == "rocksdb"


def uses_redis(spec: ClusterSpec) -> bool:
    return spec.fault_tolerant and not uses_volume(spec)


def cleanup_seconds(spec: ClusterSpec) -> int:
    return _written_cleanup_seconds(spec) or _DEFAULT_CLEANUP_SECONDS


def _written_cleanup_seconds(spec: ClusterSpec) -> int:
    written = spec.annotations.get(_TIMEOUT_ANNOTATION, "")
    return int(written) if re.fullmatch(r"[0-9]{1,9}", written) else 0


def check_fault_tolerance(spec: ClusterSpec, findings: Findings) -> None:
    variables = variable_names(spec.head.ray_container)
    if "redis-username" in spec.head.start_params:
        findings.refuse(f"{_PARAMS}.redis-username", f"is generated. Move it to {_PATH}.redisUsername.")
    if USERNAME_VARIABLE in variables:
        findings.refuse(_ENV, f"sets {USERNAME_VARIABLE}, which is generated. Move it to {_PATH}.redisUsername.")
    if _TIMEOUT_ANNOTATION in spec.annotations and not _written_cleanup_seconds(spec):
        findings.warn(
            f"metadata.annotations.{_TIMEOUT_ANNOTATION}",
            f"is not a positive number, so {_DEFAULT_CLEANUP_SECONDS} is used. Give whole seconds.",
        )
    if "gcsFaultToleranceOptions" in spec.raw:
        _check_no_legacy_form(spec, findings)
        (_check_volume if uses_volume(spec) else _check_redis)(spec, findings)
    elif spec.fault_tolerant:
        if ADDRESS_VARIABLE not in variables:
            findings.warn(_ENV, f"lacks {ADDRESS_VARIABLE}, without which the head keeps nothing in Redis. Set it.")
    elif ADDRESS_VARIABLE in variables:
        findings.refuse(_ENV, f"sets {ADDRESS_VARIABLE}, but fault tolerance is off. Move it to {_PATH}.redisAddress.")
    elif NAMESPACE_ANNOTATION in spec.annotations:
        findings.warn(
            f"metadata.annotations.{NAMESPACE_ANNOTATION}", "is not used, because fault tolerance is off. Remove it."
        )


def _check_no_legacy_form(spec: ClusterSpec, findings: Findings) -> None:
    clash = f"cannot be combined with {_PATH}. Keep the setting only there."
    for annotation in (FAULT_TOLERANCE_ANNOTATION, NAMESPACE_ANNOTATION):
        if spec.annotations.get(annotation):
            findings.refuse(f"metadata.annotations.{annotation}", clash)
    if "redis-password" in spec.head.start_params:
        findings.refuse(f"{_PARAMS}.redis-password", clash)
    for name in sorted({ADDRESS_VARIABLE, PASSWORD_VARIABLE} & variable_names(spec.head.ray_container)):
        findings.refuse(_ENV, f"sets {name}, which {clash}")


def _check_redis(spec: ClusterSpec, findings: Findings) -> None:
    options = fault_tolerance_options(spec)
    if "storage" in options:
        findings.refuse(f"{_PATH}.storage", "is only for the rocksdb backend. Set backend to rocksdb, or remove this.")
    if not options.get("redisAddress"):
        if spec.head.ray_container.get("envFrom"):
            findings.warn(f"{_PATH}.redisAddress", f"is missing. Add it, unless envFrom gives {ADDRESS_VARIABLE}.")
        else:
            findings.refuse(f"{_PATH}.redisAddress", "is missing. Give Redis's host and port.")
    for field in ("redisUsername", "redisPassword"):
        if options.get(field, {}).get("value") and options[field].get("valueFrom"):
            findings.refuse(f"{_PATH}.{field}", "has both value and valueFrom. Remove one of the two.")


def _check_volume(spec: ClusterSpec, findings: Findings) -> None:
    options, ray = fault_tolerance_options(spec), spec.head.ray_container
    for field in ("redisAddress", "redisUsername", "redisPassword", "externalStorageNamespace"):
        if options.get(field):
            findings.refuse(f"{_PATH}.{field}", "is only for the redis backend. Remove it.")
    storage = options.get("storage", {})
    if storage.get("claimName"):
        for field in ("size", "storageClassName", "accessModes"):
            if storage.get(field):
                findings.refuse(f"{_PATH}.storage.{field}", "cannot shape the existing claim in claimName. Remove it.")
        if storage.get("deletionPolicy") == "DeleteWithCluster":
            findings.warn(f"{_PATH}.storage.deletionPolicy", "is not used: a named claim is never deleted. Remove it.")
    for name in sorted(STORAGE_VARIABLES.keys() & variable_names(ray)):
        findings.refuse(_ENV, f"sets {name}, which the rocksdb backend generates. Remove it.")
    if any(volume["name"] == STORAGE_VOLUME for volume in spec.head.pod_spec.get("volumes", ())):
        findings.refuse(f"{_HEAD_POD}.volumes", f"has one named {STORAGE_VOLUME}, like the generated one. Rename it.")
    if has_mount(ray, STORAGE_VOLUME, STORAGE_PATH):
        findings.refuse(
            f"{_HEAD_POD}.containers[0].volumeMounts",
            f"uses {STORAGE_VOLUME} or {STORAGE_PATH}, which the rocksdb backend needs. Choose another.",
        )
