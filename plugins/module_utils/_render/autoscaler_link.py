"""How the autoscaler of a cluster that is recorded in a ConfigMap reaches the keeper, and proves whose it is."""

from __future__ import annotations

from .._common.objects import Json
from .._manifest.raycluster.model import ClusterSpec
from .auth import TOKEN_KEY
from .labels import APP_NAME, object_metadata
from .pod.containers import literals, mount_volume

#: The name of the keeper's Service, and of the Secret with its certificate.
KEEPER_API = "rayops-keeper-api"
KEEPER_API_PORT = 8443
#: Ray reads its token and the authority to trust from here.
_CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"


def keeper_host(namespace: str) -> str:
    return f"{KEEPER_API}.{namespace}.svc"


def credential_name(cluster: str) -> str:
    return f"{cluster}-autoscaler"


def render_credential(spec: ClusterSpec) -> Json | None:
    """Without its token, so that rendering stays pure."""
    if not spec.settings.autoscaler_via_keeper:
        return None
    metadata = object_metadata(spec, credential_name(spec.name))
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "Opaque"}


def keeper_variables(spec: ClusterSpec) -> list[Json]:
    return literals({"KUBERNETES_SERVICE_HOST": keeper_host(spec.namespace), "KUBERNETES_SERVICE_PORT_HTTPS": "443"})


def mount_credential(pod_spec: Json, container: Json, spec: ClusterSpec) -> None:
    sources = [
        {"secret": {"name": credential_name(spec.name), "items": [{"key": TOKEN_KEY, "path": "token"}]}},
        {"secret": {"name": KEEPER_API, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    # A manifest mounts a token of its own there when it turns the automatic one off.
    container["volumeMounts"] = [one for one in container.get("volumeMounts", ()) if one["mountPath"] != _CREDENTIALS]
    volume = {"name": "autoscaler-credential", "projected": {"sources": sources}}
    mount_volume(pod_spec, container, volume, _CREDENTIALS, read_only=True)


def restarting(command: str) -> str:
    """Ray's autoscaler exits if the keeper is away for long, and under v2 Kubernetes restarts no container."""
    return f"trap 'kill $!; exit' TERM; while true; do {command} & wait $!; sleep 2; done"


def egress_rule() -> Json:
    keeper = {"podSelector": {"matchLabels": {APP_NAME: "rayops-keeper"}}}
    return {"to": [keeper], "ports": [{"port": KEEPER_API_PORT, "protocol": "TCP"}]}
