"""What a manifest says about the history collector, and the rules for it."""

from __future__ import annotations

from ..._common.objects import Json
from ..findings import Findings
from ..variables import container_names, literal_value, variable_names
from .model import ClusterSpec

COLLECTOR = "ray-history-collector"

_PATH = "spec.historyServerOptions.collectorOptions"
_GENERATED = frozenset(
    (
        "POD_IP",
        "FQ_RAY_IP",
        "RAY_CLUSTER_NAME",
        "RAY_CLUSTER_NAMESPACE",
        "RAY_ROLE",
        "OWNER_KIND",
        "OWNER_NAME",
        "EVENTS_PORT",
    )
)
_AZURE_STRING, _AZURE_URL = "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL"
_BACKEND_VARIABLES = {
    "gcs": ("GCS_BUCKET",),
    "s3": ("S3_REGION",),
    "aliyunoss": ("OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"),
}


def collector_options(spec: ClusterSpec) -> Json:
    options: Json = spec.raw.get("historyServerOptions", {}).get("collectorOptions", {})
    return options


def check_collector(spec: ClusterSpec, findings: Findings) -> None:
    if "historyServerOptions" not in spec.raw:
        return
    options = collector_options(spec)
    if not options:
        findings.refuse(_PATH, "is missing. Add it, with the collector's image and storage settings.")
        return
    if not options.get("image"):
        findings.refuse(f"{_PATH}.image", "is missing. Name the collector's image.")
    for path, group in spec.groups_by_path().items():
        if COLLECTOR in container_names(group.pod_spec):
            findings.refuse(
                f"{path}.template.spec.containers", f"has one named {COLLECTOR}, like the generated one. Remove it."
            )
    for name in sorted(_GENERATED & variable_names(options)):
        findings.refuse(f"{_PATH}.env", f"sets {name}, which is generated. Remove it.")
    _check_backend(options, findings)


def _check_backend(options: Json, findings: Findings) -> None:
    path = f"{_PATH}.env"
    given = {
        variable["name"] for variable in options.get("env", ()) if variable.get("value") or "valueFrom" in variable
    }
    backend = literal_value(options, "STORAGE_BACKEND").lower()
    choices = f"Use one of: {', '.join(_BACKEND_VARIABLES)}, azureblob."
    needed = _azure_variables(options, given) if backend == "azureblob" else _BACKEND_VARIABLES.get(backend)
    if not backend:
        findings.refuse(path, f"gives STORAGE_BACKEND no literal value. {choices}")
    elif needed is None:
        findings.warn(path, f"names a STORAGE_BACKEND that is not known, so its settings are not checked. {choices}")
    for name in needed or ():
        if name not in given:
            findings.refuse(path, f"lacks {name}, which the {backend} backend needs. Add it.")


def _azure_variables(options: Json, given: set[str]) -> tuple[str, ...]:
    mode = literal_value(options, "AZURE_STORAGE_AUTH_MODE").lower()
    uses_string = mode == "connection_string" if mode else _AZURE_URL not in given
    return (_AZURE_STRING if uses_string else _AZURE_URL,)
