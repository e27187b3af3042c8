"""The `ray start` command line. Values are shell text: real manifests rely on quotes and `$(...)` in them."""

from __future__ import annotations

import shlex

from .._manifest.raycluster.model import ClusterSpec, GroupSpec
from .names import head_fqdn
from .ports import gcs_port
from .ray_resources import resource_params
from .redis import redis_params

# Options that take true or false as a value; any other is a bare flag.
_VALUED_BOOLEANS = frozenset(("log-color", "include-dashboard", "include-log-monitor"))


def written_params(group: GroupSpec) -> dict[str, str]:
    """The user's parameters that have an effect, with booleans in lower case."""
    params = {}
    for key, value in group.start_params.items():
        is_off = value.lower() == "false" and key not in _VALUED_BOOLEANS
        if key not in ("block", "head") and not is_off:
            params[key] = value.lower() if value.lower() in ("true", "false") else value
    return params


def gcs_address(spec: ClusterSpec) -> str:
    return f"{head_fqdn(spec)}:{gcs_port(spec)}"


def start_params(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    params = {
        **({"dashboard-host": "0.0.0.0"} if group.is_head else {"address": gcs_address(spec)}),
        "metrics-export-port": "8080",
        "dashboard-agent-listen-port": "52365",
        **resource_params(group, written_params(group)),
        **redis_params(spec, group),
        "block": "true",
    }
    if spec.autoscaling and group.is_head:
        params["no-monitor"] = "true"  # The sidecar takes the monitor's place.
    if group.labels:
        params["labels"] = shlex.quote(",".join(f"{key}={value}" for key, value in sorted(group.labels.items())))
    return params


def start_command(spec: ClusterSpec, group: GroupSpec) -> str:
    words = ["ray", "start", "--head"] if group.is_head else ["ray", "start"]
    for key, value in sorted(start_params(spec, group).items()):
        # A YAML block scalar ends in a newline, which would cut the command short.
        words.append(f"--{key}" if value == "true" and key not in _VALUED_BOOLEANS else f"--{key}={value.strip()}")
    return " ".join(words)
