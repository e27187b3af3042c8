"""The images that run Ray, and the Ray version that a tag names."""

from __future__ import annotations

import re

from ..._common.objects import Json
from ..findings import Findings
from ..version import ray_release
from .model import ClusterSpec, GroupSpec

OLDEST_RELEASE = (2, 34)
# Only for images named after Ray: the tag of any other is its own version.
_RAY_IMAGE = re.compile(r"(?:.*/)?ray(?:-ml|-llm)?:v?(2\.[0-9]{1,6}\.[0-9]{1,6})(?![0-9])[^/]*")


def tagged_version(group: GroupSpec) -> str:
    match = _RAY_IMAGE.fullmatch(group.ray_container.get("image", "").partition("@")[0])
    return match[1] if match else ""


def running_release(spec: ClusterSpec) -> tuple[int, int] | None:
    """The head's Ray release. The tag is believed first, since `rayVersion` is often left behind."""
    return ray_release(tagged_version(spec.head) or spec.ray_version)


def group_release(spec: ClusterSpec, group: GroupSpec) -> tuple[int, int] | None:
    return ray_release(tagged_version(group)) or running_release(spec)


def set_image(spec: Json, image: str, findings: Findings) -> None:
    """In place, on each group's Ray container and on whatever else runs one of those containers' images."""
    if "headGroupSpec" not in spec:
        findings.refuse("image", "has nothing to change, since the manifest describes no cluster. Leave it out.")
        return
    groups = [spec["headGroupSpec"], *spec.get("workerGroupSpecs", ())]
    pods = [pod for group in groups if (pod := group["template"]["spec"])["containers"]]
    old = {pod["containers"][0].get("image") for pod in pods} - {None}
    for pod in pods:
        for container in (*pod["containers"], *pod.get("initContainers", ())):
            if container is pod["containers"][0] or container.get("image") in old:
                container["image"] = image
    if spec.get("autoscalerOptions", {}).get("image"):
        spec["autoscalerOptions"]["image"] = image


def check_images(spec: ClusterSpec, findings: Findings) -> None:
    head = tagged_version(spec.head)
    tagged, declared = ray_release(head), ray_release(spec.ray_version)
    if (tagged or declared or OLDEST_RELEASE) < OLDEST_RELEASE:
        findings.warn(
            "spec.headGroupSpec.template.spec.containers[0].image" if tagged else "spec.rayVersion",
            f"names Ray {head or spec.ray_version}, on which drains, jobs and services may fail. "
            f"Use Ray {OLDEST_RELEASE[0]}.{OLDEST_RELEASE[1]} or later.",
        )
    if tagged and declared and tagged < (2, 53) <= declared:
        findings.warn("spec.rayVersion", f"picks probes that the image's Ray {head} cannot answer. Make them agree.")
    for path, group in spec.groups_by_path().items():
        own = tagged_version(group)
        if head and own and own != head:
            findings.warn(
                f"{path}.template.spec.containers[0].image",
                f"names Ray {own}, but the head's names {head}, so these workers cannot join. Use one version.",
            )
