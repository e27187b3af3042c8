"""The account that the autoscaler acts as, and its rights."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.autoscaling import resizes_in_place
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import OPTIONAL, object_metadata

_RBAC = "rbac.authorization.k8s.io"


def head_account(spec: ClusterSpec) -> str:
    return _named_account(spec) or spec.name


def render_autoscaler_rbac(spec: ClusterSpec) -> list[Json]:
    if not spec.autoscaling or spec.settings.autoscaler_via_keeper:
        return []
    role = {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": _metadata(spec), "rules": _rules(spec)}
    binding = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "RoleBinding",
        "metadata": _metadata(spec),
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": spec.name},
        "subjects": [{"kind": "ServiceAccount", "name": head_account(spec), "namespace": spec.namespace}],
    }
    if _named_account(spec):
        return [role, binding]
    return [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _metadata(spec)}, role, binding]


def _named_account(spec: ClusterSpec) -> str:
    return str(spec.head.pod_spec.get("serviceAccountName") or spec.head.pod_spec.get("serviceAccount") or "")


def _metadata(spec: ClusterSpec) -> Json:
    metadata = object_metadata(spec, spec.name)
    # An account that was made beforehand may have been given its rights too.
    return {**metadata, "annotations": {OPTIONAL: "true"}} if _named_account(spec) else metadata


def _rules(spec: ClusterSpec) -> list[Json]:
    """Code that users run on the head holds these rights too. Ray patches Pods only to resize them."""
    rules: list[Json] = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
        {
            "apiGroups": ["ray.io"],
            "resources": ["rayclusters"],
            "resourceNames": [spec.name],
            "verbs": ["get", "patch"],
        },
    ]
    if resizes_in_place(spec):
        rules.append({"apiGroups": [""], "resources": ["pods", "pods/resize"], "verbs": ["patch"]})
    return rules
