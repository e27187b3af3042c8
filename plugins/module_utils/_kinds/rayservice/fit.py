"""Whether a running cluster can be brought to a RayService's spec in place."""

from __future__ import annotations

from ..._common.objects import Json
from ..._engine.changes import changes
from ..._manifest.raycluster.fault_tolerance import NAMESPACE_ANNOTATION, fault_tolerance_options
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.rayservice.serve_config import PATH as SERVE_CONFIG
from ..._manifest.rayservice.spec import CLUSTER_CONFIG
from ..._render.revision import revision_inputs

#: Serve reads these when it starts, and ignores or refuses a later change. The values are its defaults.
_FIXED_AT_START: Json = {
    "proxy_location": "EveryNode",
    "http_options": {"host": "0.0.0.0", "port": 8000},
    "grpc_options": {"port": 9000, "grpc_servicer_functions": []},
    "controller_options": {},
    "tracing_config": {},
}
_COUNTS = ("replicas", "minReplicas", "maxReplicas")


def start_options(config: Json) -> Json:
    """Without defaults, so that spelling one out builds no cluster."""
    options = {}
    for key, default in _FIXED_AT_START.items():
        value = config.get(key)
        if isinstance(value, dict) and isinstance(default, dict):
            value = {name: item for name, item in value.items() if item != default.get(name)}
        if value and value != default:
            options[key] = value
    return options


def with_start_options(config: Json, options: Json) -> Json:
    if start_options(config) == options:
        return config
    return {**{key: value for key, value in config.items() if key not in _FIXED_AT_START}, **options}


def fields_needing_a_new_cluster(live: ClusterSpec, wanted: ClusterSpec, started_with: Json, config: Json) -> list[str]:
    """The fields whose change needs a new cluster. None if the live one fits."""
    options = start_options(config)
    fields = [f"{SERVE_CONFIG}.{key}" for key in _FIXED_AT_START if options.get(key) != started_with.get(key)]
    groups = {group.name: group for group in (wanted.head, *wanted.groups)}
    for old in (live.head, *live.groups):
        path = f"{CLUSTER_CONFIG}.{'headGroupSpec' if old.is_head else f'workerGroupSpecs[{old.name}]'}"
        if old.name not in groups:
            fields.append(path)
            continue
        for change in changes(revision_inputs(live, old), revision_inputs(wanted, groups[old.name])):
            of_group = change.path.startswith(("template", "rayStartParams", "resources", "labels", "numOfHosts"))
            fields.append(f"{path}.{change.path}" if of_group else change.path)
    return list(dict.fromkeys(fields))


def with_counts(live: Json, wanted: Json) -> Json:
    """The live cluster's spec with only the worker counts of the wanted one."""
    by_name = {group["groupName"]: group for group in wanted.get("workerGroupSpecs", ())}
    groups = []
    for group in live.get("workerGroupSpecs", ()):
        counted = by_name.get(group["groupName"], group)
        rest = {key: value for key, value in group.items() if key not in (*_COUNTS, "scaleStrategy")}
        groups.append({**rest, **{key: counted[key] for key in _COUNTS if key in counted}})
    return {**live, "workerGroupSpecs": groups}


def with_inherited_counts(wanted: Json, active: Json) -> Json:
    """Where the live count rules, a new cluster starts as large as the one whose traffic it will take."""
    counts = {group["groupName"]: group["replicas"] for group in active.get("workerGroupSpecs", ())}
    groups = [
        {**group, "replicas": counts[group["groupName"]]}
        if group["groupName"] in counts and (wanted.get("enableInTreeAutoscaling") or "replicas" not in group)
        else group
        for group in wanted.get("workerGroupSpecs", ())
    ]
    return {**wanted, "workerGroupSpecs": groups}


def shared_storage(one: ClusterSpec, other: ClusterSpec) -> str:
    """The field that would make the two clusters keep their GCS state in the same place, if any."""
    first, second = _named_storage(one), _named_storage(other)
    return first[0] if first and second and first[1] == second[1] else ""


def _named_storage(spec: ClusterSpec) -> tuple[str, str] | None:
    options, path = fault_tolerance_options(spec), f"{CLUSTER_CONFIG}.gcsFaultToleranceOptions"
    places = (
        (f"{path}.externalStorageNamespace", options.get("externalStorageNamespace")),
        (f"{path}.storage.claimName", options.get("storage", {}).get("claimName")),
        (f"metadata.annotations.{NAMESPACE_ANNOTATION}", spec.annotations.get(NAMESPACE_ANNOTATION)),
    )
    return next(((field, name) for field, name in places if name and spec.fault_tolerant), None)
