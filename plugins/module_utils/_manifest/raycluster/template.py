"""What a group's Pod template needs for Ray to run in it."""

from __future__ import annotations

import re

from ..._common.objects import Json
from ..findings import Findings
from .model import GroupSpec
from .user_command import user_command

_RAY_IMAGE = re.compile(r"(?:^|[-_/])ray(?:-ml|-llm)?(?:[:@]|$)")
_RAY_NAME = re.compile(r"(?:ray-?)?(?:head|worker|node)|ray")
#: With and without hostNetwork, the policies under which a Pod can resolve a Service.
_CLUSTER_DNS = {True: ("ClusterFirstWithHostNet", "None"), False: ("ClusterFirst", "ClusterFirstWithHostNet", "None")}


def check_template(group: GroupSpec, path: str, findings: Findings) -> None:
    path = f"{path}.template"
    likely = next(filter(_looks_like_ray, group.pod_spec.get("containers", ())), group.ray_container)
    if not group.ray_container:
        findings.refuse(f"{path}.spec.containers", "is empty. Add the container that runs Ray.")
    elif not group.ray_container.get("image"):
        findings.refuse(f"{path}.spec.containers[0].image", "is missing. Name an image that has Ray.")
    elif likely is not group.ray_container:
        findings.warn(
            f"{path}.spec.containers[0]",
            f"gets ray start, since the first container is Ray's. List {likely['name']} first.",
        )
    if group.is_head and group.template_metadata.get("name"):
        findings.warn(f"{path}.metadata.name", "is not used, because every head Pod gets a new name. Remove it.")
    on_host = bool(group.pod_spec.get("hostNetwork"))
    if (group.pod_spec.get("dnsPolicy") or "ClusterFirst") not in _CLUSTER_DNS[on_host]:
        findings.warn(
            f"{path}.spec.dnsPolicy",
            f"leaves the Pod{' with hostNetwork' * on_host} the node's DNS, which cannot resolve the head's or any "
            f"other Service. Set it to {_CLUSTER_DNS[on_host][0]}.",
        )


def _looks_like_ray(container: Json) -> bool:
    by_name = _RAY_NAME.fullmatch(container["name"]) or _RAY_IMAGE.search(container.get("image", ""))
    return bool(by_name) or user_command(container).starts_ray
