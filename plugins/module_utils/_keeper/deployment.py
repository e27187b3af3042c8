"""The keeper's ConfigMap, Deployment and Service."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .._common.objects import MANAGED_BY, MANAGER, Json
from .._manifest.raycluster.model import GroupSpec
from .._manifest.raycluster.user_command import user_command
from .._manifest.variables import literal_value
from .._render.autoscaler_link import KEEPER_API, KEEPER_API_PORT
from .._render.labels import APP_NAME, NODE_TYPE
from .._render.objects.keeper_rights import KEEPER, VERSION_KEY
from .._render.pod.limit_range import fitted
from .._render.pod.python import find_python, named_pythons

#: The collection's version; a test holds it against galaxy.yml.
VERSION = "0.3.0"
CODE_KEY = "rayops.k8s/code"
PORT = 8080
TLS_FOLDER = Path("/keeper-tls")
PROGRAM = "keeper.zip"
LABELS = {APP_NAME: KEEPER, MANAGED_BY: MANAGER}
_RAY_USER = 1000
_NO_PYTHON = "Set keeper_image to an image that has it, on Python 3.9 or later."
_RESOURCES = {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}
#: What lets a Pod pull and run the head's image.
_PLACEMENT = ("imagePullSecrets", "nodeSelector", "tolerations")
#: That node has the image, which is gigabytes large.
_BESIDE_A_HEAD = {
    "weight": 100,
    "podAffinityTerm": {"labelSelector": {"matchLabels": {NODE_TYPE: "head"}}, "topologyKey": "kubernetes.io/hostname"},
}


def _metadata(code: str) -> Json:
    return {"name": KEEPER, "labels": LABELS, "annotations": {VERSION_KEY: VERSION, CODE_KEY: code}}


def render_config_map(code: str) -> Json:
    """Without the program, which is packed only when it has to be written."""
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _metadata(code)}


def render_api() -> list[Json]:
    """The Secret, without its certificate, and the Service through which autoscalers ask the keeper."""
    metadata = {"name": KEEPER_API, "labels": LABELS}
    # By name, which leaves out a keeper that has no such port and waits for its successor.
    port = {"name": "https", "port": 443, "targetPort": "api", "protocol": "TCP"}
    return [
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "Opaque"},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": LABELS, "ports": [port]}},
    ]


def like_head(head: GroupSpec) -> Json:
    """What the keeper's Pod takes from a head's."""
    pod_spec, ray = head.pod_spec, head.ray_container
    return {
        "container": {key: ray[key] for key in ("image", "imagePullPolicy") if key in ray},
        "user": {**pod_spec.get("securityContext", {}), **ray.get("securityContext", {})}.get("runAsUser"),
        # The keeper neither runs that container's command nor gets its variables, but they say where Python is.
        "pythons": named_pythons(f"{user_command(ray).script} {literal_value(ray, 'PATH')}"),
        "pod": {key: pod_spec[key] for key in _PLACEMENT if pod_spec.get(key)},
    }


def render_deployment(
    code: str, image: str, account: str, head: Json, limits: Sequence[Json] = (), *, openshift: bool, serves_api: bool
) -> Json:
    """`head` comes from `like_head`."""
    user = head["user"]
    container: Json = {
        "name": "keeper",
        **(head["container"] if image in ("", head["container"]["image"]) else {"image": image}),
        "command": [
            "sh",
            "-c",
            f'{find_python("urllib3", head["pythons"], _NO_PYTHON)}exec "$python" /keeper/{PROGRAM}',
        ],
        # glibc would otherwise keep a heap for each thread.
        "env": [{"name": "MALLOC_ARENA_MAX", "value": "2"}],
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": {**_probe("/healthz"), "failureThreshold": 6},
        "readinessProbe": {**_probe("/readyz"), "periodSeconds": 2},
        "resources": fitted(_RESOURCES, limits, alone=True),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            # OpenShift assigns a user from the namespace's range, and refuses any other.
            **({"runAsUser": user or _RAY_USER} if user or not openshift else {}),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": "program", "mountPath": "/keeper", "readOnly": True}],
    }
    volumes: list[Json] = [{"name": "program", "configMap": {"name": KEEPER}}]
    if serves_api:
        container["ports"].append({"name": "api", "containerPort": KEEPER_API_PORT})
        container["volumeMounts"].append({"name": "tls", "mountPath": str(TLS_FOLDER), "readOnly": True})
        # The Secret goes with the last autoscaler, and this Pod has to be able to start until it has a successor.
        volumes.append({"name": "tls", "secret": {"secretName": KEEPER_API, "optional": True}})
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(code),
        "spec": {
            "replicas": 1,
            "revisionHistoryLimit": 0,
            "strategy": strategy(makes_way=False),
            "selector": {"matchLabels": LABELS},
            "template": {
                "metadata": {"labels": LABELS, "annotations": {CODE_KEY: code}},
                "spec": {
                    **head["pod"],
                    "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [_BESIDE_A_HEAD]}},
                    "serviceAccountName": account,
                    "automountServiceAccountToken": True,
                    "terminationGracePeriodSeconds": 5,
                    "containers": [container],
                    "volumes": volumes,
                },
            },
        },
    }


def strategy(*, makes_way: bool) -> Json:
    """Leases make it safe for two keepers to overlap."""
    return {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": int(not makes_way), "maxUnavailable": int(makes_way)},
    }


def _probe(path: str) -> Json:
    return {"httpGet": {"path": path, "port": "metrics"}, "timeoutSeconds": 5}
