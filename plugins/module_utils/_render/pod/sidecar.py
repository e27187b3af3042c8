"""What the containers that are added beside Ray have in common."""

from __future__ import annotations

import copy
import posixpath
import re

from ..._common.objects import Json
from ..._manifest.raycluster.auth import (
    MODE_VARIABLE,
    TOKEN_PATH_VARIABLE,
    auth_mode,
    own_token,
    uses_kubernetes_tokens,
)
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.variables import literal_value, variable_names
from ..auth import authenticate, token_variable
from .containers import default_variables, mount_volume

_TEMP_DIRECTORY = "/tmp/ray"


def add_sidecar(
    pod_spec: Json, spec: ClusterSpec, group: GroupSpec, container: Json, own_variables: list[Json]
) -> None:
    """Add `container` with Ray's security context, credentials and logs. `own_variables` beat its `env`."""
    container = copy.deepcopy(container)
    overridden = {variable["name"] for variable in own_variables}
    kept = [variable for variable in container["env"] if variable["name"] not in overridden]
    container["env"] = [*kept, *copy.deepcopy(own_variables)]
    inherit_security_context(container, group)
    _inherit_credentials(container, group.ray_container)
    authenticate(pod_spec, container, spec)

    ray, directory = pod_spec["containers"][0], _temp_directory(group)
    if not _mount_holding(ray, directory):
        mount_volume(pod_spec, ray, {"name": "ray-logs", "emptyDir": {}}, directory)
    _share_mount(ray, container, directory)
    pod_spec["containers"].append(container)


def inherit_security_context(container: Json, group: GroupSpec) -> None:
    """So that a Pod which passes the `restricted` level still does."""
    if not container.get("securityContext") and "securityContext" in group.ray_container:
        container["securityContext"] = copy.deepcopy(group.ray_container["securityContext"])


def sidecar_auth_inputs(spec: ClusterSpec) -> Json:
    """For revisions: a sidecar takes these even where the template's containers all bring their own."""
    return {"mode": auth_mode(spec), "token": token_variable(spec), "kubernetes": uses_kubernetes_tokens(spec)}


def _inherit_credentials(container: Json, ray: Json) -> None:
    default_variables(container, [variable for variable in ray.get("env", ()) if variable["name"] == MODE_VARIABLE])
    token = own_token(ray)
    if token and not own_token(container):
        default_variables(container, [token])
        if token["name"] == TOKEN_PATH_VARIABLE:
            _share_mount(ray, container, literal_value(ray, TOKEN_PATH_VARIABLE))


def _temp_directory(group: GroupSpec) -> str:
    written = group.start_params.get("temp-dir", "").strip().strip("'\"")
    return posixpath.normpath(written) if re.fullmatch(r"/[-\w./]+", written) else _TEMP_DIRECTORY


def _mount_holding(container: Json, path: str) -> Json | None:
    mounts = {posixpath.normpath(mount["mountPath"]): mount for mount in container.get("volumeMounts", ())}
    holding = [place for place in mounts if f"{path}/".startswith(f"{place}/")]
    return mounts[max(holding, key=len)] if holding else None


def _share_mount(ray: Json, container: Json, path: str) -> None:
    mount = _mount_holding(ray, path)
    if mount and not _mount_holding(container, path):
        container.setdefault("volumeMounts", []).append(dict(mount))
        named = {name for name in variable_names(ray) if f"$({name})" in mount.get("subPathExpr", "")}
        default_variables(container, [variable for variable in ray.get("env", ()) if variable["name"] in named])
