"""The init container that holds a worker until GCS answers, so that Ray does not start, give up and restart."""

from __future__ import annotations

import copy
import posixpath

from ..._common.objects import Json
from ..._manifest.findings import Findings
from ..._manifest.kubernetes_schema import RESOURCES
from ..._manifest.raycluster.auth import TOKEN_PATH_VARIABLE
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.user_command import user_command
from ..._manifest.variables import literal_value, variable_names
from .command import shell
from .containers import all_containers, default_variables
from .environment import address_variables
from .limit_range import init_resources
from .start_params import gcs_address, written_params

WAIT_FOR_GCS = "wait-gcs-ready"

_INHERITED = ("image", "imagePullPolicy", "securityContext", "env", "envFrom")
#: The files that Ray reads to reach GCS.
_FILE_VARIABLES = ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", TOKEN_PATH_VARIABLE)
#: Volumes that a driver serves, perhaps from a sidecar that starts after this container.
_DRIVER_VOLUMES = frozenset(("csi", "persistentVolumeClaim", "ephemeral"))

# A TCP try costs next to nothing, so the real check runs only once the port is open. Digits are
# left out when comparing reasons because Ray's messages carry timestamps. Where this container lacks the Ray or
# the files that the worker will have, the open port has to do.
_SCRIPT = r"""
host=${address%:*} port=${address##*:}
trap 'exit 143' TERM
command -v timeout >/dev/null || timeout() { shift; "$@"; }
command -v ray >/dev/null || check=
for file in "$RAY_TLS_CA_CERT" "$RAY_TLS_SERVER_CERT" "$RAY_TLS_SERVER_KEY" "$RAY_AUTH_TOKEN_PATH"; do
  [[ -z $file || -e $file ]] || check=
done
said='' said_at=0
report() {
  if [[ ${1//[0-9]/} != "$said" ]] || (( SECONDS - said_at >= 30 )); then
    echo "Waiting for GCS at $address (${SECONDS}s): $1"
    said=${1//[0-9]/} said_at=$SECONDS
  fi
}
while true; do
  if ! output=$(timeout 2 "$BASH" -c ': <"/dev/tcp/$1/$2"' connect "${host//[][]/}" "$port" 2>&1); then
    output=${output%%$'\n'*}
    output=${output##*: }
    report "cannot connect: ${output:-timed out}"
    sleep 0.2
  elif [[ -z $check ]] || output=$(timeout 30 ray health-check --address "$address" 2>&1) ||
    [[ $output == *ModuleNotFoundError* ]]; then
    echo "GCS at $address is ready (${SECONDS}s)."
    exit 0
  else
    report "ray health-check exited with $?: ${output:-no output; check that head and worker have one Ray version}"
    sleep 1
  fi
done
"""


def waits_for_gcs(spec: ClusterSpec, group: GroupSpec) -> bool:
    """A user's own container of the same name takes the place of ours."""
    is_replaced = any(container["name"] == WAIT_FOR_GCS for container in all_containers(group.pod_spec))
    return spec.settings.wait_for_gcs and not group.is_head and not is_replaced


def chosen_resources(spec: ClusterSpec) -> Json:
    """The `wait_for_gcs_resources` setting with its amounts as text; empty if it is not set."""
    return RESOURCES(spec.settings.wait_for_gcs_resources or {}, "", Findings()) or {}


def add_wait_for_gcs(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if not waits_for_gcs(spec, group):
        return
    ray, own = group.ray_container, user_command(group.ray_container)
    address = _address(spec, group)
    container: Json = {
        "name": WAIT_FOR_GCS,
        **{field: copy.deepcopy(ray[field]) for field in _INHERITED if field in ray},
        "command": shell(spec.settings.login_shell or own.login),
        "args": [f"address={address}\ncheck={'' if own.changes_python else 'yes'}{_SCRIPT}"],
        "resources": chosen_resources(spec) or init_resources(ray),
    }
    if mounts := _needed_mounts(group):
        container["volumeMounts"] = copy.deepcopy(mounts)
    for variable in container.get("env", ()):
        reference = variable.get("valueFrom", {}).get("resourceFieldRef")
        if reference is not None and not reference.get("containerName"):
            reference["containerName"] = ray["name"]  # Else it would describe this container.
    if "$" in address:
        default_variables(container, address_variables(spec, group))
    pod_spec.setdefault("initContainers", []).append(container)


def _address(spec: ClusterSpec, group: GroupSpec) -> str:
    """Shell text for the address that the worker will join. Ray resolves "auto" to the default one."""
    written = written_params(group).get("address", "").strip()
    return written if ":" in written or "$" in written else gcs_address(spec)


def _needed_mounts(group: GroupSpec) -> list[Json]:
    ray = group.ray_container
    paths = [literal_value(ray, name) for name in _FILE_VARIABLES if name in variable_names(ray)]
    is_unsure = bool(ray.get("envFrom")) or any(not path.startswith("/") or "$(" in path for path in paths)
    by_driver = {volume["name"] for volume in group.pod_spec.get("volumes", ()) if volume.keys() & _DRIVER_VOLUMES}
    return [
        mount
        for mount in ray.get("volumeMounts", ())
        if any(f"{path}/".startswith(f"{posixpath.normpath(mount['mountPath'])}/") for path in paths)
        or (is_unsure and mount["name"] not in by_driver)
    ]
