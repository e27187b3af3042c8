"""Room for Ray's object store: a container's own /dev/shm holds only 64 MiB."""

from __future__ import annotations

from ..._common.objects import Json
from ..._common.quantity import format_quantity
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from .containers import amount, mount_volume
from .start_params import written_params


def add_shared_memory(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if "plasma-directory" in written_params(group):
        return
    source = {"medium": "Memory"}
    size = amount(group.ray_container, "memory", "limits", "requests")
    if size:
        source["sizeLimit"] = min(format_quantity(size, binary=True), format_quantity(size), key=len)
    mount_volume(pod_spec, pod_spec["containers"][0], {"name": "shared-mem", "emptyDir": source}, "/dev/shm")
