"""The `ray start` command line. Values are shell text: real manifests rely on quotes and `$(...)` in them."""

from __future__ import annotations

import json
import re
import shlex

from ..._manifest.raycluster.images import group_release
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.start_params import VALUED_BOOLEANS, is_left_out, shell_words
from ..._manifest.raycluster.user_command import owns_command, user_command
from ..names import head_fqdn
from ..ports import gcs_port
from .ray_resources import resource_params
from .redis import redis_params

#: An earlier Ray takes labels only as JSON.
_LABEL_PAIRS_SINCE = (2, 45)


def written_params(group: GroupSpec) -> dict[str, str]:
    """The user's parameters that have an effect, with booleans in lower case."""
    return {
        key: value.lower() if value.lower() in ("true", "false") else value
        for key, value in group.start_params.items()
        if not is_left_out(key, value)
    }


def gcs_address(spec: ClusterSpec) -> str:
    return f"{head_fqdn(spec)}:{gcs_port(spec)}"


def start_params(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    params = {
        **({"dashboard-host": "0.0.0.0"} if group.is_head else {"address": gcs_address(spec)}),
        "metrics-export-port": "8080",
        "dashboard-agent-listen-port": "52365",
        **resource_params(group, written_params(group)),
        **redis_params(spec, group),
    }
    if group.start_params.get("block", "").lower() != "false" or not owns_command(spec, group):
        params["block"] = "true"
    if spec.autoscaling and group.is_head:
        params["no-monitor"] = "true"  # The sidecar takes the monitor's place.
    if group.labels:
        pairs = ",".join(f"{key}={value}" for key, value in sorted(group.labels.items()))
        takes_pairs = (group_release(spec, group) or _LABEL_PAIRS_SINCE) >= _LABEL_PAIRS_SINCE
        params["labels"] = shlex.quote(pairs if takes_pairs else json.dumps(group.labels, sort_keys=True))
    return params


def start_command(spec: ClusterSpec, group: GroupSpec) -> str:
    words = ["ray", "start", "--head"] if group.is_head else ["ray", "start"]
    is_split = user_command(group.ray_container).splits_generated
    for key, value in sorted(start_params(spec, group).items()):
        # A YAML block scalar ends in a newline, which would cut the command short.
        text = _unquoted(value.strip()) if is_split else value.strip()
        words.append(f"--{key}" if value == "true" and key not in VALUED_BOOLEANS else f"--{key}={text}")
    return " ".join(words)


def _unquoted(value: str) -> str:
    """For a command that no shell will read: no quotes, and JSON with no space to split it at."""
    if reference := re.fullmatch(r'"\$(\w+)"', value):
        return f"$({reference[1]})"  # Kubernetes expands this form.
    words = shell_words(value)
    try:
        (word,) = words or []
        if word.startswith("{"):
            return json.dumps(json.loads(word), separators=(",", ":")).replace(" ", r"\u0020")
    except (ValueError, RecursionError):
        pass
    return value if words is None else " ".join(words)
