"""The RayCluster by which KubeRay's operator makes Pods that can join those of the collection."""

from __future__ import annotations

import copy

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._manifest.raycluster.auth import auth_mode, uses_kubernetes_tokens
from ..._manifest.raycluster.fault_tolerance import NAMESPACE_ANNOTATION, uses_redis
from ..._manifest.raycluster.model import ClusterSpec
from ..auth import authenticate, containers_with_ray, token_source, token_variable
from ..pod.redis import storage_namespace, written_namespace

#: The operator cuts a longer name short where it names the token's Secret.
_LONGEST_NAME = 50


def render_raycluster(document: Json, spec: ClusterSpec) -> Json:
    """The manifest, with what the collection adds by itself written out."""
    document = copy.deepcopy(document)
    fields = document["spec"]
    if uses_redis(spec) and not written_namespace(spec):
        if "gcsFaultToleranceOptions" in fields:
            fields["gcsFaultToleranceOptions"]["externalStorageNamespace"] = storage_namespace(spec)
        else:
            document["metadata"]["annotations"][NAMESPACE_ANNOTATION] = storage_namespace(spec)
    if "authOptions" not in fields:
        _hand_out_the_token(fields, spec)
    elif auth_mode(spec) == "token":
        _name_the_token(fields["authOptions"], spec)
    return document


def _name_the_token(options: Json, spec: ClusterSpec) -> None:
    if not spec.ray_version:
        raise RayOpsError(
            "spec.rayVersion: is missing, and without it KubeRay refuses authOptions. Deploy the manifest with it, "
            "then hand the cluster back."
        )
    options["mode"] = "token"
    if not uses_kubernetes_tokens(spec) and token_source(spec) != spec.name[-_LONGEST_NAME:]:
        options["secretName"] = token_source(spec)


def _hand_out_the_token(fields: Json, spec: ClusterSpec) -> None:
    """Not through authOptions, which would turn tokens on where the running Ray has them off."""
    for group in (fields["headGroupSpec"], *fields.get("workerGroupSpecs", ())):
        for container in containers_with_ray(group["template"]["spec"]):
            authenticate(group["template"]["spec"], container, spec)
    if spec.autoscaling and token_variable(spec):
        authenticate({}, fields.setdefault("autoscalerOptions", {}), spec)
