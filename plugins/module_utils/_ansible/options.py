"""Options that modules share. The files in plugins/doc_fragments describe them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kinds.raycluster.plan.model import Policy

CONNECTION: dict[str, Json] = {
    "namespace": {"type": "str"},
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"]},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}
MANIFEST: dict[str, Json] = {
    "definition": {"type": "raw"},
    "src": {"type": "path"},
    # As a list, Ansible would split YAML text at its commas.
    "patches": {"type": "raw"},
    "image": {"type": "str"},
}
MANIFEST_RULES: Json = {
    "mutually_exclusive": [("definition", "src")],
    "required_one_of": [("definition", "src", "name")],
}
LOCAL_CODE: dict[str, Json] = {
    "working_dir": {"type": "path"},
    "search_path": {"type": "list", "elements": "path"},
}
WAIT: dict[str, Json] = {
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 600},
}
APPROVAL: dict[str, Json] = {"approved_plan": {"type": "str"}}
QUEUE: dict[str, Json] = {"queue_timeout": {"type": "int", "default": 86400}}
ROLLOUT: dict[str, Json] = {
    "max_unavailable": {"type": "raw", "default": 1},
    "max_surge": {"type": "raw", "default": 0},
    "drain_timeout": {"type": "int", "default": 300},
    "drain_notice": {"type": "int", "default": 0},
    "force": {"type": "bool", "default": False},
}
SETTINGS: dict[str, Json] = {
    "cluster_domain": {"type": "str"},
    "wait_for_gcs": {"type": "bool"},
    "wait_for_gcs_resources": {"type": "dict"},
    "inject_probes": {"type": "bool"},
    "login_shell": {"type": "bool"},
    "head_cluster_ip": {"type": "bool"},
    "batch_scheduler": {
        "type": "str",
        "choices": ["none", "volcano", "yunikorn", "kai-scheduler", "scheduler-plugins"],
    },
    "pod_disruption_budget": {"type": "dict"},
    "protect_from_drain": {"type": "bool"},
    "pod_monitor": {"type": "raw"},
    "redis_cleanup": {"type": "bool"},
    "ingress_on_openshift": {"type": "bool"},
}
REVISIONS: dict[str, Json] = {
    "revision": {"type": "raw"},
    "change_cause": {"type": "str"},
    "restart_on_config_change": {"type": "bool", "default": False},
}
KEEPER: dict[str, Json] = {
    "record": {"type": "str", "choices": ["auto", "configmap", "custom_resource"], "default": "auto"},
    "keeper": {"type": "raw"},
    "keeper_image": {"type": "str"},
    "keeper_service_account": {"type": "str"},
}
RECOVERY: dict[str, Json] = {
    "max_recoveries": {"type": "int"},
    "retry_in_place": {"type": "bool"},
    "fail_on_exit_codes": {"type": "list", "elements": "int"},
}

_NEVER_NEGATIVE = (
    "wait_timeout",
    "cluster_timeout",
    "queue_timeout",
    "drain_timeout",
    "drain_notice",
    "lifetime",
    "replicas",
    "min_replicas",
    "max_replicas",
    "history_limit",
    "max_recoveries",
    "suspend_when_idle",
)


def connection_options(params: Mapping[str, Any]) -> Json:
    """Each option falls back to K8S_AUTH_ plus its name, then plus its alias, as in kubernetes.core."""
    options: Json = {}
    for name, spec in CONNECTION.items():
        value = params.get(name)
        if name == "proxy_headers":
            value = {key: (value or {}).get(key) or _variable(f"{name}_{key}") for key in spec["options"]}
        elif value in (None, "") and name != "namespace":
            value = next(filter(None, map(_variable, [name, *spec.get("aliases", ())])), None)
            if value and spec["type"] == "bool":
                value = value.lower() not in ("0", "false", "no")
            elif value and spec["type"] == "list":
                value = [item.strip() for item in value.split(",")]
        options[name] = value
    # How AWX's bearer token arrives, whatever other credential the job has.
    options["has_ambient_token"] = all(options[name] and not params.get(name) for name in ("host", "api_key"))
    return options


def check_numbers(params: Mapping[str, Any]) -> None:
    for name in _NEVER_NEGATIVE:
        if (params.get(name) or 0) < 0:
            raise RayOpsError(f"{name} is {params[name]}. Give a number that is 0 or more.")


def policy_from(params: Mapping[str, Any], *, rolls: bool = True, sets_counts: bool = False) -> Policy:
    bounds = {name: str(params[name]).strip() for name in ("max_unavailable", "max_surge")}
    for name, bound in bounds.items():
        if not re.fullmatch(r"[0-9]{1,9}%?", bound):
            raise RayOpsError(f"{name} is {bound}. Give a count of replicas, such as 2, or a percentage, such as 25%.")
    if not any(int(bound.rstrip("%")) for bound in bounds.values()):
        raise RayOpsError("max_unavailable and max_surge are both 0, so no Pod could ever be replaced. Raise one.")
    return Policy(
        max_unavailable=bounds["max_unavailable"],
        max_surge=bounds["max_surge"],
        force=params["force"],
        notice=params["drain_notice"],
        rolls=rolls,
        sets_counts=sets_counts,
    )


def given_settings(params: Mapping[str, Any]) -> Json:
    return {name: params[name] for name in SETTINGS if params[name] is not None}


def given_recovery(params: Mapping[str, Any]) -> Json:
    for code in params["fail_on_exit_codes"] or ():
        if not 0 < code < 256:
            raise RayOpsError(
                f"fail_on_exit_codes has {code}, with which no job fails. Give codes from 1 to 255; for a signal, 128 "
                "plus its number."
            )
    return {name: params[name] for name in RECOVERY if params[name] is not None}


def given_keeper(params: Mapping[str, Any]) -> Json:
    given = {
        name: params[f"keeper_{name}"] for name in ("image", "service_account") if params[f"keeper_{name}"] is not None
    }
    if params["keeper"] is not None:
        try:
            given["enabled"] = None if params["keeper"] == "auto" else boolean(params["keeper"])
        except TypeError:
            raise RayOpsError(f"keeper is {params['keeper']}. Give true, false or auto.") from None
    return given


def _variable(name: str) -> str | None:
    return os.environ.get(f"K8S_AUTH_{name.upper()}")
