"""A short-lived Pod that turns Ready if the head's image can be pulled and has Ray."""

from __future__ import annotations

import hashlib

from ..._common.objects import MANAGED_BY, MANAGER, Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.user_command import user_command
from .avoided_nodes import avoid_nodes
from .command import beside_ray
from .containers import fixed_resources
from .limit_range import fitted

_OF_THE_POD = ("imagePullSecrets", "serviceAccountName", "securityContext", "nodeSelector", "tolerations")
_OF_THE_CONTAINER = ("image", "imagePullPolicy", "securityContext")
_HOLD_NO_PROGRAMS = {"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI"}


def render_head_proof(spec: ClusterSpec, seconds: int) -> Json:
    head, ray = spec.head.pod_spec, spec.head.ray_container
    # Ray may then come from somewhere other than the image.
    is_prepared = user_command(ray).script.strip() or head.get("initContainers")
    is_prepared = is_prepared or any(volume.keys() - _HOLD_NO_PROGRAMS for volume in head.get("volumes", ()))
    container = {
        **{key: ray[key] for key in _OF_THE_CONTAINER if key in ray},
        "env": [variable for variable in ray.get("env", ()) if variable["name"] == "PATH" and "value" in variable],
        "resources": fitted(fixed_resources("100m", "128Mi"), spec.settings.limit_ranges, alone=True),
    }
    check = beside_ray(
        spec, spec.head, "true" if is_prepared else 'command -v ray || { echo "no ray on PATH"; exit 1; }'
    )
    pod_spec = {
        **{key: head[key] for key in _OF_THE_POD if key in head},
        "restartPolicy": "Never",
        "activeDeadlineSeconds": seconds,
        "terminationGracePeriodSeconds": 0,
        "initContainers": [{"name": "has-ray", **container, **check}],
        "containers": [{"name": "proven", **container, "command": ["sleep", str(seconds)]}],
    }
    avoid_nodes(pod_spec, spec)
    name = f"{spec.name}-proof-{hashlib.sha256(ray['image'].encode()).hexdigest()[:5]}"
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {MANAGED_BY: MANAGER}},
        "spec": pod_spec,
    }
