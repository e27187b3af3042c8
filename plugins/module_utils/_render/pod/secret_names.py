"""The Secrets that a Pod reads."""

from __future__ import annotations

from collections.abc import Iterator

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from .assemble import render_pod


def secrets_read_by(spec: ClusterSpec) -> set[str]:
    """By any group, also one that has no Pod now."""
    return {name for group in (spec.head, *spec.groups) for name in secret_names(render_pod(spec, group)["spec"])}


def secret_names(pod_spec: Json) -> Iterator[str]:
    references: list[Json | None] = []
    for container in (*pod_spec.get("initContainers", ()), *pod_spec["containers"]):
        references += [variable.get("valueFrom", {}).get("secretKeyRef") for variable in container.get("env", ())]
        references += [source.get("secretRef") for source in container.get("envFrom", ())]
    for volume in pod_spec.get("volumes", ()):
        references.append(volume.get("secret"))
        references += [source.get("secret") for source in volume.get("projected", {}).get("sources") or ()]
    for reference in filter(None, references):
        yield from filter(None, [reference.get("name"), reference.get("secretName")])
