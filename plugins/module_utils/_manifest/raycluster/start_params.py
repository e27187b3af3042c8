"""Holds start parameters against what `ray start` takes, as far as they are known before the Pod runs."""

from __future__ import annotations

import json
import re
import shlex

from .. import syntax
from ..findings import Findings
from ..spelling import is_slip, nearest
from .images import group_release
from .model import ClusterSpec, GroupSpec
from .user_command import owns_command, user_command

#: Options that take true or false as a value. For any other, true gives a bare flag and false leaves it out.
VALUED_BOOLEANS = frozenset(("log-color", "include-dashboard", "include-log-monitor"))

#: The options below are those of every Ray from 2.9 to this one.
_NEWEST_KNOWN = (2, 61)
_FIXED_PORTS = ("dashboard-port", "dashboard-agent-listen-port", "metrics-export-port", "ray-client-server-port")
_NUMBERS = (
    *_FIXED_PORTS,
    *("port", "object-manager-port", "node-manager-port", "min-worker-port", "max-worker-port", "gcs-server-port"),
    *("dashboard-agent-grpc-port", "dashboard-grpc-port", "runtime-env-agent-port", "num-cpus", "num-gpus"),
    *("memory", "object-store-memory", "redis-max-memory", "system-reserved-memory"),
)
_FLAGS = (
    *("head", "block", "verbose", "no-redirect-output", "no-monitor", "disable-usage-stats"),
    *("enable-object-reconstruction", "enable-resource-isolation", "ray-debugger-external"),
)
_TEXTS = (
    *("address", "node-ip-address", "node-name", "dashboard-host", "worker-port-list", "proxy-server-url"),
    *("redis-username", "redis-password", "redis-shard-ports", "temp-dir", "storage", "labels-file", "cgroup-path"),
    *("plasma-directory", "object-spilling-directory", "plasma-store-socket-name", "raylet-socket-name"),
    *("autoscaling-config", "tracing-startup-hook", "resources", "system-config"),
)
#: By option: the pattern of its value, and that in words.
_VALUES = {
    **dict.fromkeys(_NUMBERS, (r"\+?[0-9][0-9_]*", "a whole number in digits, with no unit")),
    **dict.fromkeys(_FLAGS, ("true|false", "true or false")),
    **dict.fromkeys(_TEXTS, (r".*", "a value")),
    **dict.fromkeys(VALUED_BOOLEANS, ("true|false|t|f|yes|no|y|n|on|off|1|0", "true or false")),
    "log-color": ("auto|true|false", "auto, true or false"),
    "log-style": ("auto|record|pretty", "auto, record or pretty"),
    "system-reserved-cpu": (r"[0-9]*\.?[0-9]+", "a number of CPUs"),
}
_HEAD_ONLY = ("port", "redis-shard-ports", "include-dashboard", "system-config")
_RESOURCE_PARAMETERS = ("num-cpus", "num-gpus", "memory", "resources")
_SMALLEST_OBJECT_STORE = 75 * 2**20


def shell_words(value: str) -> list[str] | None:
    """The words that the shell makes of a value; None if only the shell can tell."""
    try:
        return None if re.search(r"[$`]", value) else shlex.split(value)
    except ValueError:
        return None


def is_left_out(key: str, value: str) -> bool:
    return key in ("block", "head") or (value.lower() == "false" and key not in VALUED_BOOLEANS)


def check_start_params(spec: ClusterSpec, group: GroupSpec, path: str, findings: Findings) -> None:
    own, owned = user_command(group.ray_container), owns_command(spec, group)
    for key, value in group.start_params.items():
        field = f"{path}.rayStartParams.{key}"
        if not re.fullmatch(r"[A-Za-z0-9][-\w]*", key):
            # The key is not shown: a mistyped "password=..." ends up in it.
            advice = "Write it like num-cpus, with no dashes first."
            findings.refuse(f"{path}.rayStartParams", f"has a key that is not an option name. {advice}")
        elif key == "labels":
            findings.refuse(field, "is not allowed. Move the labels to the group's labels field.")
        elif key in _RESOURCE_PARAMETERS and group.resources:
            findings.refuse(field, "cannot be combined with the group's resources field. Move it there.")
        elif key == "port" and group.is_head and not syntax.port_number(value):
            findings.refuse(field, "must be a fixed port, for workers to find. Give a number from 1 to 65535.")
        elif key == "block" and value.lower() == "false" and not owned:
            advice = "To run something after Ray, put $KUBERAY_GEN_RAY_START_CMD in the container's command."
            findings.warn(field, f"has no effect, since the container would end. {advice}")
        elif not is_left_out(key, value) and (own.uses_generated or not owned) and not findings.touches(field):
            _check_option(spec, group, key, field, findings)
        if key in _FIXED_PORTS and not syntax.port_number(value) and not findings.touches(field):
            findings.warn(field, "is not a fixed port, so probes and Services use the default. Give a number.")


def _check_option(spec: ClusterSpec, group: GroupSpec, key: str, field: str, findings: Findings) -> None:
    value = group.start_params[key].strip()
    if key not in _VALUES:
        meant, release = nearest(key, _VALUES), group_release(spec, group)
        advice = f"Did you mean {meant}?" if meant else "See ray start --help."
        if (meant and is_slip(key, meant)) or (release and release <= _NEWEST_KNOWN):
            findings.refuse(field, f"is not an option of ray start. {advice}")
        else:
            findings.warn(field, f"is not a known option of ray start, and a Ray that lacks it will stop. {advice}")
    elif key in _HEAD_ONLY and not group.is_head:
        findings.refuse(field, "is only for the head, and ray start refuses it on a worker. Remove it.")
    elif re.search(r"[$`]", value):
        if user_command(group.ray_container).splits_generated and re.search(r"\$(?!\(\w+\))|`", value):
            advice = 'Start Ray with eval "$KUBERAY_GEN_RAY_START_CMD".'
            findings.warn(field, f"reaches Ray as it is written, since no shell reads it. {advice}")
    elif problem := _value_problem(key, value):
        findings.refuse(field, problem)


def _value_problem(key: str, value: str) -> str:
    words = shell_words(value)
    if key in ("resources", "system-config"):
        return _json_problem(key, words)
    # More options may follow a value, as in "1 --verbose".
    if words is None or (words[1:] and not words[1].startswith("-")):
        return "is not one word to the shell. Put it in a pair of quotes, inside those of YAML."
    word = words[0] if words else ""
    pattern, wanted = _VALUES[key]
    if not re.fullmatch(pattern, word, re.IGNORECASE | re.DOTALL) or (key in _TEXTS and value.lower() == "true"):
        return f"is not what ray start takes. Give {wanted}."
    if key == "object-store-memory" and float(word.replace("_", "")) < _SMALLEST_OBJECT_STORE:
        return f"is in bytes, and below Ray's minimum. Give {_SMALLEST_OBJECT_STORE} or more."
    return ""


def _json_problem(key: str, words: list[str] | None) -> str:
    try:
        (word,) = words or []
        mapping = json.loads(word)
    except (ValueError, RecursionError):
        mapping = None
    if not isinstance(mapping, dict):
        advice = "Write it as a mapping." if key == "resources" else "Put single quotes around it, inside YAML's."
        return f"is not a JSON object once the shell has removed its quotes. {advice}"
    if key == "resources" and mapping.keys() & {"CPU", "GPU", "memory", "object_store_memory"}:
        return "is only for custom resources. Use num-cpus, num-gpus, memory or object-store-memory."
    return ""
