"""GCS fault tolerance on Redis: what the head is told."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.fault_tolerance import (
    ADDRESS_VARIABLE,
    NAMESPACE_ANNOTATION,
    PASSWORD_VARIABLE,
    USERNAME_VARIABLE,
    fault_tolerance_options,
    uses_redis,
)
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.start_params import shell_words
from ..._manifest.variables import literal_value, variable_names
from ..canonical import canonical
from .containers import default_variables, literals

NAMESPACE_VARIABLE = "RAY_external_storage_namespace"

# The option, its variable and its start parameter.
_CREDENTIALS = (
    ("redisUsername", USERNAME_VARIABLE, "redis-username"),
    ("redisPassword", PASSWORD_VARIABLE, "redis-password"),
)


def add_redis(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if uses_redis(spec) and group.is_head:
        namespace = literals({NAMESPACE_VARIABLE: storage_namespace(spec)})
        default_variables(pod_spec["containers"][0], [*namespace, *_connection(spec), *_legacy_password(spec)])


def redis_params(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    """Quoted, so that a password with a space or a wildcard stays one word."""
    options = fault_tolerance_options(spec) if uses_redis(spec) and group.is_head else {}
    return {parameter: f'"${variable}"' for field, variable, parameter in _CREDENTIALS if options.get(field)}


def redis_annotations(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    if not (uses_redis(spec) and group.is_head):
        return {}
    if NAMESPACE_VARIABLE in variable_names(group.ray_container):
        namespace = literal_value(group.ray_container, NAMESPACE_VARIABLE)
    else:
        namespace = storage_namespace(spec)
    return {NAMESPACE_ANNOTATION: namespace} if namespace else {}


def redis_inputs(spec: ClusterSpec) -> Json:
    """For the head's revision. The UID is no input: it never changes, and a preview has none."""
    options = fault_tolerance_options(spec)
    used = {field: options.get(field) for field in ("redisAddress", "redisUsername", "redisPassword")}
    if NAMESPACE_VARIABLE not in variable_names(spec.head.ray_container):
        used["externalStorageNamespace"] = written_namespace(spec)
    return {"backend": "redis", **{field: canonical(value, field) for field, value in used.items() if value}}


def storage_namespace(spec: ClusterSpec) -> str:
    return written_namespace(spec) or spec.settings.storage_namespace or spec.uid


def written_namespace(spec: ClusterSpec) -> str:
    written = fault_tolerance_options(spec).get("externalStorageNamespace")
    return str(written or spec.annotations.get(NAMESPACE_ANNOTATION, ""))


def _connection(spec: ClusterSpec) -> list[Json]:
    options = fault_tolerance_options(spec)
    address = literals({ADDRESS_VARIABLE: options["redisAddress"]}) if options.get("redisAddress") else []
    return address + [{"name": variable, **options[field]} for field, variable, _ in _CREDENTIALS if options.get(field)]


def _legacy_password(spec: ClusterSpec) -> list[Json]:
    """The `redis-password` parameter as the shell reads it, unless only the shell can tell."""
    words = shell_words(spec.head.start_params.get("redis-password", "")) or []
    return literals({PASSWORD_VARIABLE: words[0]}) if len(words) == 1 else []
