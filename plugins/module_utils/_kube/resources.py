"""URL paths of kinds. Those that the collection makes itself need no discovery."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str, name: str = "", subresource: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced else []
        segments = [quote(segment, safe=":") for segment in (*scope, self.plural, name) if segment]
        return "/".join([api_root(self.api_version), *segments, *filter(None, [subresource])])


def api_root(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


POD = Resource("v1", "Pod", "pods")
SERVICE = Resource("v1", "Service", "services")
SECRET = Resource("v1", "Secret", "secrets")
CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
EVENT = Resource("v1", "Event", "events")
RESOURCE_QUOTA = Resource("v1", "ResourceQuota", "resourcequotas")
LIMIT_RANGE = Resource("v1", "LimitRange", "limitranges")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
JOB = Resource("batch/v1", "Job", "jobs")
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
DISRUPTION_BUDGET = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
NODE = Resource("v1", "Node", "nodes", namespaced=False)
RAY_CLUSTER = Resource("ray.io/v1", "RayCluster", "rayclusters")
CRD = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
ROLE = Resource("rbac.authorization.k8s.io/v1", "Role", "roles")
CLUSTER_ROLE = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", namespaced=False)

BUILT_IN = {
    (resource.api_version, resource.kind): resource
    for resource in (
        POD,
        SERVICE,
        SECRET,
        CONFIG_MAP,
        JOB,
        CRD,
        CLUSTER_ROLE,
        Resource("v1", "Namespace", "namespaces", namespaced=False),
        Resource("v1", "ServiceAccount", "serviceaccounts"),
        Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        DEPLOYMENT,
        DISRUPTION_BUDGET,
        Resource("networking.k8s.io/v1", "Ingress", "ingresses"),
        Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
        ROLE,
        Resource("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
    )
}
