"""Reads a container's environment and mounts as the user wrote them."""

from __future__ import annotations

import posixpath

from .._common.objects import Json


def variable_names(container: Json) -> set[str]:
    return {variable["name"] for variable in container.get("env", ())}


def literal_value(container: Json, name: str) -> str:
    """Empty if the variable is not set, or is known only when the Pod runs. The last entry wins, as in Kubernetes."""
    return str({variable["name"]: variable.get("value", "") for variable in container.get("env", ())}.get(name, ""))


def has_mount(container: Json, name: str, path: str) -> bool:
    """Whether either the volume's name or the path is taken."""
    mounts = container.get("volumeMounts", ())
    return any(mount["name"] == name or posixpath.normpath(mount["mountPath"]) == path for mount in mounts)


def container_names(pod_spec: Json) -> set[str]:
    return {container["name"] for field in ("containers", "initContainers") for container in pod_spec.get(field, ())}
