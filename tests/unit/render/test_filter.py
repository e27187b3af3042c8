"""The `ray_render` filter."""

from __future__ import annotations

import pytest
import yaml
from ansible.errors import AnsibleFilterError

from ansible_collections.rayops.k8s.plugins.filter.ray_render import ray_render
from ansible_collections.rayops.k8s.plugins.module_utils._render import labels
from tests.unit.manifest.builders import WORKER, document


def test_objects_come_in_creation_order():
    objects = ray_render(yaml.safe_dump(document({f"{WORKER}.numOfHosts": 2})), "other", "new")
    assert [f"{item['kind']}/{item['metadata']['name']}" for item in objects] == [
        "Secret/new",
        "Service/new-head-svc",
        "Service/new-headless",
        "Pod/new-head-00000",
        *(f"Pod/new-small-worker-0000{number}" for number in range(4)),
    ]
    assert "data" not in objects[0]
    assert {item["metadata"]["namespace"] for item in objects} == {"other"}
    found = [item["metadata"]["labels"] for item in objects]
    assert {(item[labels.CLUSTER], item[labels.MANAGED_BY]) for item in found} == {("new", labels.MANAGER)}
    places = [(item.get(labels.REPLICA_INDEX), item.get(labels.HOST_INDEX)) for item in found[3:]]
    assert places == [(None, None), ("0", "0"), ("0", "1"), ("1", "0"), ("1", "1")]


def test_settings_may_be_text():
    assert "initContainers" not in ray_render(document(), wait_for_gcs="false")[-1]["spec"]


def test_a_suspended_cluster_has_no_pods():
    assert [item["kind"] for item in ray_render(document({"spec.suspend": True}))] == ["Secret", "Service"]


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        (None, {}, "holds no RayCluster"),
        (document(), {"domain": "x"}, "domain: is not an option"),
        (document(), {"namespace": "A"}, "metadata.namespace"),
        (document({f"{WORKER}.replicas": 10**9}), {}, "more than 100000 Pods"),
    ],
)
def test_errors(manifest, options, message):
    with pytest.raises(AnsibleFilterError, match=message):
        ray_render(manifest, **options)


def test_patches_and_an_image_reach_the_pods():
    patches = [{"spec": {"workerGroupSpecs": [{"groupName": "small", "replicas": 3}]}}]
    pods = [item for item in ray_render(document(), patches=patches, image="next") if item["kind"] == "Pod"]
    assert [pod["spec"]["containers"][0]["image"] for pod in pods] == ["next"] * 4
