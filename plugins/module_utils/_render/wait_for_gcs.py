"""The init container that holds a worker until GCS answers, so that Ray does not start, give up and restart."""

from __future__ import annotations

import copy
from fractions import Fraction

from .._common.objects import Json
from .._common.quantity import format_quantity, parse_quantity
from .._manifest.findings import Findings
from .._manifest.kubernetes_schema import RESOURCES
from .._manifest.raycluster.model import ClusterSpec, GroupSpec
from .command import shell
from .containers import all_containers, amount, default_variables
from .environment import address_variables
from .start_params import gcs_address, written_params

WAIT_FOR_GCS = "wait-gcs-ready"

_INHERITED = ("image", "imagePullPolicy", "securityContext", "env", "envFrom", "volumeMounts")
_REQUESTS = {"cpu": Fraction(1, 10), "memory": Fraction(128 * 2**20)}
# The check imports Ray, which takes several times as long on a fraction of a CPU.
_LIMITS = {"cpu": Fraction(1), "memory": Fraction(512 * 2**20)}

# A TCP try costs next to nothing, so the real check runs only once the port is open. Digits are
# left out when comparing reasons because Ray's messages carry timestamps.
_SCRIPT = r"""
host=${address%:*} port=${address##*:}
trap 'exit 143' TERM
command -v timeout >/dev/null || timeout() { shift; "$@"; }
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
  elif output=$(timeout 30 ray health-check --address "$address" 2>&1); then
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
    ray = group.ray_container
    address = _address(spec, group)
    container: Json = {
        "name": WAIT_FOR_GCS,
        **{field: copy.deepcopy(ray[field]) for field in _INHERITED if field in ray},
        "command": shell(spec.settings.login_shell),
        "args": [f"address={address}{_SCRIPT}"],
        "resources": chosen_resources(spec) or _default_resources(group),
    }
    for variable in container.get("env", ()):
        reference = variable.get("valueFrom", {}).get("resourceFieldRef")
        if reference is not None and not reference.get("containerName"):
            reference["containerName"] = ray["name"]  # Else it would describe this small container.
    if "$" in address:
        default_variables(container, address_variables(spec, group))
    pod_spec.setdefault("initContainers", []).append(container)


def _address(spec: ClusterSpec, group: GroupSpec) -> str:
    """Shell text for the address that the worker will join. Ray resolves "auto" to the default one."""
    written = written_params(group).get("address", "").strip()
    return written if ":" in written or "$" in written else gcs_address(spec)


def _default_resources(group: GroupSpec) -> Json:
    """A Pod is scheduled by its largest request, so staying within the Ray container's costs nothing."""
    ray = group.ray_container
    if all(map(_is_guaranteed, all_containers(group.pod_spec))):
        # One container with requests below its limits would cost the whole Pod its Guaranteed class.
        requests = limits = {name: min(cap, _request(ray, name)) for name, cap in _LIMITS.items()}
    else:
        limits = {**_LIMITS, "memory": min(_LIMITS["memory"], amount(ray, "memory", "limits") or _LIMITS["memory"])}
        requests = {name: min(cap, _request(ray, name), limits[name]) for name, cap in _REQUESTS.items()}
    return {
        section: {name: format_quantity(value, binary=name == "memory") for name, value in amounts.items()}
        for section, amounts in (("requests", requests), ("limits", limits))
    }


def _request(container: Json, resource: str) -> Fraction:
    written = container.get("resources", {}).get("requests", {}).get(resource)
    return amount(container, resource, "limits") if written is None else parse_quantity(written)


def _is_guaranteed(container: Json) -> bool:
    return all(0 < amount(container, resource, "limits") == _request(container, resource) for resource in _LIMITS)
