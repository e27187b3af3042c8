"""The API server accepts what whole manifests render to. RAYOPS_MANIFESTS names a folder of further ones."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._engine.objects.fields import merge_patch
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.model import Settings, cluster_spec
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.validate import validate_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.generated import render_objects
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.redis_cleanup import render_redis_cleanup
from ansible_collections.rayops.k8s.plugins.module_utils._render.pod.assemble import render_pod
from tests.sandbox.api import ApiError
from tests.support.samples import OWN_SAMPLES, clusters_in
from tests.support.waiting import eventually

FOLDERS = [OWN_SAMPLES, *map(Path, filter(None, [os.environ.get("RAYOPS_MANIFESTS")]))]
SAMPLES = [
    pytest.param(path, name, id=f"{path.relative_to(folder)}:{name}")
    for folder in FOLDERS
    for path, name in clusters_in(folder)
]
THIRD_PARTY = ("cert-manager.io/", "route.openshift.io/", "scheduling.volcano.sh/", "scheduling.x-k8s.io/")
PLURALS = {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}


def load(path, name, namespace, **settings):
    document = load_manifest(path.read_bytes(), name=name).document
    spec = cluster_spec(document, Settings(**settings))
    spec = replace(spec, namespace=namespace, uid="0a1b2c3d-0000-4000-8000-000000000000")
    validate_cluster(spec)
    return spec


def built_in(spec):
    return [item for item in render_objects(spec) if not item["apiVersion"].startswith(THIRD_PARTY)]


def workloads(spec):
    pods = [render_pod(spec, group) for group in (spec.head, *spec.groups)]
    for number, pod in enumerate(pods):
        pod["metadata"]["name"] = f"pod-{number}"
    return [*pods, *filter(None, [render_redis_cleanup(spec)])]


def dry_run(kube, item):
    path = kube.path(PLURALS.get(item["kind"], f"{item['kind'].lower()}s"))
    return kube.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", item)


def causes(error):
    found = json.loads(error.body) if isinstance(error.body, (str, bytes)) else error.body
    return {f"{cause.get('field')}: {cause['message']}" for cause in found.get("details", {}).get("causes", ())}


def faults_as_written(kube, spec):
    """What the server says of the templates with nothing added, which rendering cannot be blamed for."""
    faults = set()
    for group in (spec.head, *spec.groups):
        try:
            dry_run(kube, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": group.pod_spec})
        except ApiError as error:
            faults |= causes(error)
    return faults


def provide_references(kube, items):
    """Admission looks these up, and a manifest may count on them being there."""
    for item in items:
        pod_spec = item["spec"].get("template", item)["spec"]
        account = pod_spec.get("serviceAccountName") or pod_spec.get("serviceAccount") or "default"
        wanted = [
            ("serviceaccounts", "v1", "ServiceAccount", account, {}),
            (
                "priorityclasses",
                "scheduling.k8s.io/v1",
                "PriorityClass",
                pod_spec.get("priorityClassName"),
                {"value": 1},
            ),
            ("runtimeclasses", "node.k8s.io/v1", "RuntimeClass", pod_spec.get("runtimeClassName"), {"handler": "runc"}),
        ]
        for resource, version, kind, name, body in wanted:
            if name and name != "default" and not kube.get(resource, name):
                kube.create({"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body})
    eventually(lambda: kube.get("serviceaccounts", "default"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_folder_holds_clusters(folder):
    assert clusters_in(folder)


@pytest.mark.parametrize(("path", "name"), SAMPLES)
def test_a_sample_passes_a_dry_run(kube, path, name):
    spec = load(path, name, kube.namespace, pod_disruption_budget={"max_unavailable": "25%"})
    for item in built_in(spec):
        # What the server would store must not look like drift to the next run.
        assert merge_patch(item, dry_run(kube, item)) == {}, item["kind"]
    provide_references(kube, workloads(spec))
    try:
        for item in workloads(spec):
            assert dry_run(kube, item)["metadata"]["uid"]
    except ApiError as error:
        if OWN_SAMPLES not in path.parents and causes(error) and causes(error) <= faults_as_written(kube, spec):
            pytest.xfail(f"The file's own template is invalid: {sorted(causes(error))}")
        raise


@pytest.mark.parametrize("scheduler", ["none", "volcano", "yunikorn", "kai-scheduler", "scheduler-plugins"])
def test_added_containers_keep_a_cluster_restricted(kube, scheduler):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.request("PATCH", f"/api/v1/namespaces/{kube.namespace}", {"metadata": {"labels": labels}})
    spec = load(OWN_SAMPLES / "restricted.yaml", None, kube.namespace, batch_scheduler=scheduler)
    head, worker, job = workloads(spec)
    provide_references(kube, [head, worker])
    template = job["spec"]["template"]
    cleanup = {**head, "metadata": {**template["metadata"], "name": "cleanup"}, "spec": template["spec"]}
    assert [len(dry_run(kube, pod)["spec"]["containers"]) for pod in (head, worker, cleanup)] == [3, 2, 1]
