"""Authentication: the token Secret, and what each container that runs Ray is given."""

from __future__ import annotations

from .._common.objects import Json
from .._manifest.raycluster.auth import (
    MODE_VARIABLE,
    TOKEN_VARIABLE,
    auth_mode,
    named_secret,
    own_token,
    uses_kubernetes_tokens,
)
from .._manifest.raycluster.model import HOLDS_TOKEN, LACKS_TOKEN, ClusterSpec
from .labels import object_metadata
from .pod.containers import all_containers, default_variables, literals, mount_volume

TOKEN_KEY = "auth_token"
#: On the generated Secret and on Pods: how often the token has been rotated.
ROTATIONS = "rayops.k8s/token-rotations"

_SERVICE_ACCOUNT_TOKEN_DIRECTORY = "/var/run/secrets/ray.io/serviceaccount"


def uses_shared_token(spec: ClusterSpec) -> bool:
    return auth_mode(spec) != "disabled" and not uses_kubernetes_tokens(spec)


def token_source(spec: ClusterSpec) -> str:
    """The name of the Secret that holds a shared token."""
    is_taken = spec.settings.namesake_secret == LACKS_TOKEN
    return named_secret(spec) or (f"{spec.name}-auth-token" if is_taken else spec.name)


def token_variable(spec: ClusterSpec) -> Json | None:
    """The env entry that holds the head's token; None without a shared token, or if it is in a user's file."""
    if not uses_shared_token(spec):
        return None
    own = own_token(spec.head.ray_container)
    if own:
        return own if own["name"] == TOKEN_VARIABLE else None
    reference = {"name": token_source(spec), "key": TOKEN_KEY}
    return {"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": reference}}


def render_token_secret(spec: ClusterSpec) -> Json | None:
    """The Secret without its data, so that rendering stays pure; None if the manifest brings its own means."""
    is_given = named_secret(spec) or own_token(spec.head.ray_container) or spec.settings.namesake_secret == HOLDS_TOKEN
    if not uses_shared_token(spec) or is_given:
        return None
    metadata = object_metadata(spec, token_source(spec))
    if rotation_note(spec):
        metadata["annotations"] = {**metadata.get("annotations", {}), **rotation_note(spec)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "Opaque"}


def rotation_note(spec: ClusterSpec) -> dict[str, str]:
    return {ROTATIONS: str(spec.settings.token_rotations)} if spec.settings.token_rotations else {}


def containers_with_ray(pod_spec: Json) -> list[Json]:
    """The Ray container and all others on its image. A log shipper or a proxy has no use for the token."""
    image = pod_spec["containers"][0].get("image")
    return [container for container in all_containers(pod_spec) if container.get("image") == image]


def add_auth(pod_spec: Json, spec: ClusterSpec) -> None:
    for container in containers_with_ray(pod_spec):
        authenticate(pod_spec, container, spec)


def authenticate(pod_spec: Json, container: Json, spec: ClusterSpec) -> None:
    mode = auth_mode(spec)
    token = token_variable(spec)
    if mode:
        default_variables(container, literals({MODE_VARIABLE: mode}))
    if token and not own_token(container):
        default_variables(container, [token])
    if uses_kubernetes_tokens(spec):
        default_variables(container, literals({"RAY_ENABLE_K8S_TOKEN_AUTH": "true"}))
        volume = {"name": "ray-token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
        mount_volume(pod_spec, container, volume, _SERVICE_ACCOUNT_TOKEN_DIRECTORY, read_only=True)
