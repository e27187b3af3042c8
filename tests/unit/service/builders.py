"""The example RayService, loaded with edits, and clusters made from it."""

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.edit.changes import ClusterChange
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import PodIndex
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.service_cluster import private_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayservice import ServiceRecord
from tests.support.services import edited, example_service

APPLICATION = "serveConfigV2.applications.0"
HEAD = "rayClusterConfig.headGroupSpec"
WORKER = "rayClusterConfig.workerGroupSpecs.0"
NEW_IMAGE = {f"{WORKER}.template.spec.containers.0.image": "ray:next"}


def manifest(edits=None):
    return load_manifest(edited(example_service()[1], edits or {}), "RayService")


def service_record(edits=None):
    return ServiceRecord(manifest(edits).document, generation=1)


def cluster(name, edits=None):
    """The record that a run stores for it."""
    service = service_record(edits)
    document = service.child_document("RayCluster", name, private_cluster(service.spec["rayClusterConfig"]))
    return ClusterChange(document).apply(None, PodIndex({})).record
