"""Helpers for containers. Those that edit take the renderer's own copy of a template, never the user's."""

from __future__ import annotations

import copy
import posixpath
from collections.abc import Iterable, Mapping
from fractions import Fraction

from ..._common.objects import Json
from ..._common.quantity import parse_quantity


def all_containers(pod_spec: Json) -> list[Json]:
    return [*pod_spec.get("containers", ()), *pod_spec.get("initContainers", ())]


def amount(container: Json, resource: str, *sections: str) -> Fraction:
    """The first amount that is not zero among `sections` ("limits", "requests"), else zero."""
    resources = container.get("resources", {})
    amounts = (parse_quantity(resources.get(section, {}).get(resource, 0)) for section in sections)
    return next((found for found in amounts if found), Fraction(0))


def literals(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]


def field_references(paths: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in paths.items()]


def fixed_resources(cpu: str, memory: str) -> Json:
    """Requests equal to limits, which costs no Pod its Guaranteed class."""
    return {section: {"cpu": cpu, "memory": memory} for section in ("requests", "limits")}


def has_variable(container: Json, name: str) -> bool:
    return any(variable["name"] == name for variable in container.get("env", ()))


def default_variables(container: Json, variables: Iterable[Json]) -> None:
    """Add the variables that the user has not set."""
    for variable in variables:
        if not has_variable(container, variable["name"]):
            container.setdefault("env", []).append(copy.deepcopy(variable))


def force_variables(container: Json, variables: list[Json]) -> None:
    """Set variables whatever the user wrote. One that exists keeps its place, for later `$(NAME)` references."""
    forced = {variable["name"]: variable for variable in variables}
    container["env"] = [forced.get(variable["name"], variable) for variable in container.get("env", ())]
    default_variables(container, variables)


def mount_volume(pod_spec: Json, container: Json, volume: Json, path: str, read_only: bool = False) -> None:
    """Mount a volume unless the path is taken. A user's volume of the same name is used in its place."""
    if any(posixpath.normpath(mount["mountPath"]) == path for mount in container.get("volumeMounts", ())):
        return
    mount: Json = {"name": volume["name"], "mountPath": path}
    if read_only:
        mount["readOnly"] = True
    container.setdefault("volumeMounts", []).append(mount)
    if all(existing["name"] != volume["name"] for existing in pod_spec.get("volumes", ())):
        pod_spec.setdefault("volumes", []).append(volume)
