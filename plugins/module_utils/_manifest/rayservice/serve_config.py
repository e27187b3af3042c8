"""A RayService's serveConfigV2. It is stored as canonical JSON, so that comments and layout change nothing."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._common.errors import ManifestError
from ..._common.objects import Json
from ..findings import Findings
from ..parse import documents_in
from ..rayjob.runtime_env import check_installers, is_url
from ..schema import anything, as_text, text_map

PATH = "spec.serveConfigV2"


def serve_config_text(value: Any, path: str, findings: Findings) -> str | None:
    """A schema rule. KubeRay takes YAML text; a mapping is easier to write in a playbook."""
    inner = Findings()
    try:
        documents = [document for document in documents_in(value, inner) if document is not None]
    except ManifestError as error:
        findings.refuse(path, error.problems[0].removeprefix("The manifest "))
        return None
    for warning in inner.warnings:
        findings.warn(path, warning)
    if len(documents) != 1 or not isinstance(documents[0], Mapping):
        findings.refuse(path, "must be one Serve config. Write a mapping with a list of applications.")
        return None
    return canonical_text(_plain(documents[0], path, findings))


def canonical_text(config: Json) -> str:
    return json.dumps(config, sort_keys=True, separators=(",", ":"))


def serve_config(document: Json) -> Json:
    config: Json = json.loads(document["spec"]["serveConfigV2"])
    return config


def with_readable_config(document: Json) -> Json:
    """For diffs and for finding credentials, which both go by field."""
    return {**document, "spec": {**document["spec"], "serveConfigV2": serve_config(document)}}


def application_name(application: Json) -> str:
    return str(application.get("name", "default"))


def check_serve_config(config: Json, findings: Findings) -> None:
    """Only what would otherwise show after a cluster has been built; Serve itself checks the rest."""
    if "config_id" in config:
        findings.warn(f"{PATH}.config_id", "is replaced by a hash of the config, which detects changes. Remove it.")
    if config.get("proxy_location") == "Disabled":
        findings.refuse(f"{PATH}.proxy_location", "leaves the serve Service no proxy. Use EveryNode or HeadOnly.")
    for key in ("http_options", "grpc_options"):
        if not isinstance(config.get(key, {}), dict):
            findings.refuse(f"{PATH}.{key}", "must be a mapping. Check its indentation.")
    applications = config.get("applications")
    if not applications or not isinstance(applications, list):
        findings.refuse(f"{PATH}.applications", "must list at least one application. Add one with an import_path.")
        return
    names, routes = [], []
    for index, application in enumerate(applications):
        path = f"{PATH}.applications[{index}]"
        if not isinstance(application, dict) or not application.get("import_path"):
            findings.refuse(f"{path}.import_path", "is missing. Write it like module:app.")
            continue
        name, route = application_name(application), application.get("route_prefix", "/")
        if name in names:
            findings.refuse(f"{path}.name", "is also the name of an earlier application. Give each its own.")
        if route is not None and route in routes:
            findings.refuse(f"{path}.route_prefix", "is also the route of an earlier application. Give each its own.")
        names.append(name)
        routes.append(route)
        if isinstance(application.get("runtime_env"), dict):
            _check_runtime_env(application["runtime_env"], f"{path}.runtime_env", findings)


def _check_runtime_env(runtime_env: Json, path: str, findings: Findings) -> None:
    check_installers(runtime_env, path, findings)
    for field in ("working_dir", "py_modules"):
        written = runtime_env.get(field) or []
        if not all(is_url(str(item)) for item in (written if isinstance(written, list) else [written])):
            advice = "Give the URL of a zip file, or remove it and upload the folder with the option working_dir."
            findings.refuse(f"{path}.{field}", f"is a path, and Serve takes only a URL there. {advice}")


def _plain(value: Any, path: str, findings: Findings) -> Any:
    """Keeps nulls, which mean something to Serve: `route_prefix: null` is an application with no route."""
    if isinstance(value, Mapping):
        plain = {as_text(key) or "": _plain(item, path, findings) for key, item in value.items()}
        runtime_env = value.get("runtime_env")
        if isinstance(runtime_env, Mapping) and runtime_env.get("env_vars"):
            # Ray takes only text there.
            plain["runtime_env"]["env_vars"] = text_map(runtime_env["env_vars"], f"{path}.env_vars", findings)
        return plain
    if isinstance(value, (list, tuple)):
        return [_plain(item, path, findings) for item in value]
    return None if value is None else anything(value, path, findings)
