"""Rules that span fields."""

from __future__ import annotations

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.validate import validate_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.scalar import Scalar
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_POD, WORKER_RAY, cluster, template


@pytest.mark.parametrize(
    ("edits", "field"),
    [
        ({"metadata.name": "a" * 54}, "metadata.name"),
        ({"metadata.name": "1st"}, "metadata.name"),
        ({"metadata.namespace": "ML"}, "metadata.namespace"),
        ({f"{HEAD}.headService.metadata.name": "a.b"}, "headService.metadata.name"),
        ({f"{WORKER}.groupName": "headgroup"}, "groupName"),
        ({f"{WORKER}.groupName": "a b"}, "groupName"),
        ({f"{WORKER}.groupName": "a" * 58, f"{WORKER}.numOfHosts": 2}, "groupName"),
        ({"spec.workerGroupSpecs.1": {"groupName": "small", "template": template()}}, "[1].groupName"),
        ({f"{WORKER}.numOfHosts": 0}, "numOfHosts"),
        ({f"{WORKER}.replicas": -1}, "replicas"),
        ({f"{WORKER}.minReplicas": 3, f"{WORKER}.maxReplicas": 2}, "minReplicas"),
        ({f"{WORKER_POD}.containers": []}, "containers"),
        ({f"{HEAD_RAY}.image": None}, "image"),
        ({f"{WORKER}.labels.zone": "a,b"}, "labels.zone"),
        ({f"{WORKER}.template.metadata.labels": {"/a": "b"}}, "labels./a"),
        ({f"{WORKER}.rayStartParams.labels": "a=b"}, "rayStartParams.labels"),
        ({f"{WORKER}.rayStartParams.--num-cpus": "1"}, "rayStartParams"),
        ({f"{WORKER}.rayStartParams.memory": "1", f"{WORKER}.resources.CPU": 1}, "rayStartParams.memory"),
        ({f"{HEAD}.rayStartParams.port": "0"}, "rayStartParams.port"),
        ({"spec.authOptions": {}, "spec.rayVersion": "2.9.0"}, "authOptions"),
        ({"spec.authOptions": {"enableK8sTokenAuth": True, "mode": "disabled"}}, "enableK8sTokenAuth"),
        ({"spec.authOptions": {"enableK8sTokenAuth": True, "secretName": "s"}}, "enableK8sTokenAuth"),
        ({"spec.authOptions.enableK8sTokenAuth": True, "spec.rayVersion": "2.54.1"}, "enableK8sTokenAuth"),
    ],
)
def test_refusals_name_the_field(edits, field):
    with pytest.raises(ManifestError) as raised:
        validate_cluster(cluster(edits))
    (problem,) = raised.value.problems
    assert problem.partition(": ")[0].endswith(field)


@pytest.mark.parametrize(
    ("edits", "field"),
    [
        ({f"{HEAD}.template.metadata.name": "head"}, "template.metadata.name"),
        ({f"{WORKER}.maxReplicas": 1}, "replicas"),
        ({f"{HEAD}.rayStartParams.dashboard-port": "$PORT"}, "dashboard-port"),
        ({f"{WORKER_RAY}.env": [{"name": "RAY_AUTH_TOKEN", "value": "x"}]}, "env"),
        ({"spec.authOptions": {}, f"{HEAD_RAY}.image": "rayproject/ray:2.46.0"}, "authOptions"),
        ({"spec.rayVersion": "2.55.0", f"{HEAD_RAY}.image": "rayproject/ray:2.46.0"}, "rayVersion"),
        ({"spec.rayVersion": "2.9.0"}, "rayVersion"),
        ({"spec.rayVersion": "2.34.0", f"{HEAD_RAY}.image": "rayproject/ray:2.33.0"}, "containers[0].image"),
    ],
)
def test_warnings_name_the_field(edits, field):
    (warning,) = validate_cluster(cluster(edits))
    assert warning.partition(": ")[0].endswith(field)


@pytest.mark.parametrize(
    "edits",
    [{}, {"spec.authOptions.mode": "token"}, {"spec.tlsOptions.enabled": False}, {f"{WORKER}.groupName": "GPU_a.1"}],
)
def test_valid_clusters_pass_quietly(edits):
    assert validate_cluster(cluster(edits)) == ()


@pytest.mark.parametrize(
    ("declared", "image"), [("2.34.0", "own:1"), ("2.9.0", "ray:2.34.0"), ("nightly", "own:2.1.0")]
)
def test_only_a_ray_known_to_be_too_old_draws_a_warning(declared, image):
    assert validate_cluster(cluster({"spec.rayVersion": declared, f"{HEAD_RAY}.image": image})) == ()


def test_settings_are_checked_too():
    with pytest.raises(ManifestError, match=r"(?s)cluster_domain.*wait_for_gcs_resources\.limits\.cpu"):
        validate_cluster(cluster(cluster_domain="a;b", wait_for_gcs_resources={"limits": {"cpu": "lots"}}))


@pytest.mark.parametrize(
    ("name", "written", "stored"),
    [
        ("resources", {"a": "2", "b": 0.5, "c": 3}, """'{"a":2,"b":0.5,"c":3}'"""),
        ("disable-usage-stats", Scalar("yes", True), "true"),
        ("node-name", "yes", "yes"),
    ],
)
def test_start_parameters_are_stored_as_ray_reads_them(name, written, stored):
    assert cluster({f"{HEAD}.rayStartParams.{name}": written}).head.start_params == {name: stored}
