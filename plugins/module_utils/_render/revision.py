"""A Pod's revision: a hash of the user's input that reaches it, and that only a new Pod can pick up."""

from __future__ import annotations

import hashlib
import json
import re

from .._common.objects import Json
from .._manifest.raycluster.auth import MODE_VARIABLE, auth_mode, own_token, uses_kubernetes_tokens
from .._manifest.raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec, GroupSpec, Settings
from .._manifest.raycluster.tls import uses_tls
from .._manifest.raycluster.user_command import OVERWRITE_COMMAND, overwrites_command
from .auth import containers_with_ray, token_source, token_variable, uses_shared_token
from .canonical import canonical
from .labels import without_reserved
from .names import default_head_service_name, head_service_name
from .pod.autoscaler import autoscaler_inputs
from .pod.collector import collector_inputs
from .pod.containers import all_containers, has_variable
from .pod.fault_tolerance import fault_tolerance_inputs
from .pod.probes import has_health_endpoint, injected_probes
from .pod.start_params import written_params
from .pod.wait_for_gcs import chosen_resources, waits_for_gcs
from .ports import gcs_port
from .schedulers.choice import scheduling_inputs

# Rendered output is never hashed, so upgrading the collection restarts nothing. For the same reason
# a new feature may add an input only for manifests that use it, and no existing input may be respelt.
_FORMAT = "1"

_DEFAULT_PARAMS = {"metrics-export-port": "8080", "dashboard-agent-listen-port": "52365"}
_DEFAULT_HEAD_PARAMS = {
    **_DEFAULT_PARAMS,
    "port": "6379",
    "dashboard-host": "0.0.0.0",
    "dashboard-port": "8265",
    "ray-client-server-port": "10001",
}
_METADATA_REFERENCE = re.compile(r"metadata\.(labels|annotations)\['(.+)'\]")
_APPARMOR_PREFIX = "container.apparmor.security.beta.kubernetes.io/"


def revision(spec: ClusterSpec, group: GroupSpec) -> str:
    encoded = json.dumps(revision_inputs(spec, group), sort_keys=True, separators=(",", ":")).encode()
    return f"{_FORMAT}-{hashlib.sha256(encoded).hexdigest()[:16]}"


def revision_inputs(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Keyed like the manifest, so that a diff names the field. Values may be secret: show only paths."""
    default_params = _DEFAULT_HEAD_PARAMS if group.is_head else _DEFAULT_PARAMS
    return _present(
        template=_present(metadata=_metadata(spec, group), spec=canonical(group.pod_spec, "spec")),
        rayStartParams={key: value for key, value in written_params(group).items() if value != default_params.get(key)},
        resources=canonical(group.resources, "limits"),
        labels=dict(group.labels),
        numOfHosts=group.hosts if group.hosts > 1 else None,
        rayVersion=">=2.53" if injected_probes(spec, group) and has_health_endpoint(spec) else None,
        authOptions=_auth(spec, group),
        headGroupSpec=_head(spec, group),
        tlsOptions={"enabled": True} if uses_tls(spec) else None,
        metadata={"labels": {ORIGIN_KIND_LABEL: "RayService"}} if spec.serves else None,
        restart=(spec.settings.restarts or {}).get(group.name, [0])[0] or None,
        restart_on_config_change=(spec.settings.config_stamps or {}).get(group.name),
        rotate_token=spec.settings.token_rotations or None,
        **autoscaler_inputs(spec, group),
        **collector_inputs(spec),
        **fault_tolerance_inputs(spec, group),
        **scheduling_inputs(spec),
        **_settings(spec, group),
    )


def _present(**entries: object) -> Json:
    return {key: value for key, value in entries.items() if value not in (None, "", {})}


def _metadata(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Labels and annotations are patched in place, except those that are read once, when a container starts."""
    written = {field: without_reserved(group.template_metadata.get(field, {})) for field in ("labels", "annotations")}
    written["labels"] = {key: value for key, value in written["labels"].items() if key not in group.labels}
    read: dict[str, Json] = {
        "labels": {},
        "annotations": {
            key: value for key, value in written["annotations"].items() if key.startswith(_APPARMOR_PREFIX)
        },
    }
    for container in all_containers(group.pod_spec):
        for variable in container.get("env", ()):
            path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
            match = _METADATA_REFERENCE.fullmatch(path)
            if match and written[match[1]].get(match[2]):
                read[match[1]][match[2]] = written[match[1]][match[2]]
    if overwrites_command(spec, group):
        read["annotations"][OVERWRITE_COMMAND] = "true"
    return _present(**read)


def _auth(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Only what the containers' own variables do not override. The generated Secret is the default."""
    containers = containers_with_ray(group.pod_spec)
    takes_mode = not all(has_variable(container, MODE_VARIABLE) for container in containers)
    inputs = _present(
        mode=auth_mode(spec) if takes_mode else None, enableK8sTokenAuth=uses_kubernetes_tokens(spec) or None
    )
    if all(own_token(container) for container in containers):
        return inputs
    if auth_mode(spec) == "disabled":
        inputs["mode"] = "disabled"  # It withholds the token, even where the user's own variable sets the mode.
    elif uses_shared_token(spec) and own_token(spec.head.ray_container):
        inputs["headToken"] = canonical(token_variable(spec), "env") or "file"
    elif token_source(spec) != spec.name:
        inputs["secretName"] = token_source(spec)
    return inputs


def _is_told_head_name(group: GroupSpec) -> bool:
    return not group.is_head or bool(group.pod_spec.get("initContainers"))


def _head(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Where to find the head; nothing else about it concerns another Pod."""
    inputs: Json = {}
    if _is_told_head_name(group) and head_service_name(spec) != default_head_service_name(spec):
        inputs["headService"] = {"metadata": {"name": head_service_name(spec)}}
    if not group.is_head and str(gcs_port(spec)) != _DEFAULT_HEAD_PARAMS["port"]:
        inputs["rayStartParams"] = {"port": str(gcs_port(spec))}
    return inputs


def _settings(spec: ClusterSpec, group: GroupSpec) -> Json:
    settings = spec.settings
    waits = waits_for_gcs(spec, group)
    has_own_probes = all(group.ray_container.get(kind) for kind in ("livenessProbe", "readinessProbe"))
    has_own_domain = settings.cluster_domain != Settings.cluster_domain
    has_generated_shell = waits or uses_tls(spec) or group.is_head or not overwrites_command(spec, group)
    return _present(
        cluster_domain=settings.cluster_domain if has_own_domain and _is_told_head_name(group) else None,
        wait_for_gcs=False if not settings.wait_for_gcs and not group.is_head else None,
        wait_for_gcs_resources=canonical(chosen_resources(spec), "resources") if waits else None,
        inject_probes=False if not settings.inject_probes and not has_own_probes else None,
        login_shell=True if settings.login_shell and has_generated_shell else None,
    )
