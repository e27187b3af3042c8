"""One manifest, and partial ones that are merged into it."""

import copy
import json
import random

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import identify, load_manifest
from tests.unit.manifest.builders import HEAD_RAY, IMAGE, WORKER, WORKER_POD, WORKER_RAY, document, template

A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}
FROM_SECRET = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "a"}}}
MOUNTS = [{"name": "v", "mountPath": "/a"}, {"name": "v", "mountPath": "/b"}]
BASE = {f"{WORKER_RAY}.env": [A, B], f"{WORKER_RAY}.args": ["a", "b"], f"{WORKER_RAY}.volumeMounts": MOUNTS}
GPU = {"groupName": "gpu", "template": template()}
SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"a": "1", "b": "2"}}


def group(name="small", **fields):
    return {"spec": {"workerGroupSpecs": [{"groupName": name, **fields}]}}


def container(name="ray", **fields):
    return group(template={"spec": {"containers": [{"name": name, **fields}]}})


@pytest.mark.parametrize(
    ("patches", "edits"),
    [
        ([group(replicas=5), None, group(replicas="7")], {f"{WORKER}.replicas": 7}),
        ([group(replicas=None)], {f"{WORKER}.replicas": None}),
        (["spec: {rayVersion: 2.10}\n---\nmetadata: {name: b}"], {"spec.rayVersion": "2.10", "metadata.name": "b"}),
        ("- spec: {rayVersion: 2.10, suspend: true}", {"spec.rayVersion": "2.10", "spec.suspend": True}),
        ([container(image="next", args=["c"])], {f"{WORKER_RAY}.image": "next", f"{WORKER_RAY}.args": ["c"]}),
        (
            [container(env=[{**B, "value": 3}, {**A, "name": "C"}])],
            {f"{WORKER_RAY}.env": [A, {**B, "value": "3"}, {**A, "name": "C"}]},
        ),
        ([container(env=[FROM_SECRET])], {f"{WORKER_RAY}.env": [FROM_SECRET, B]}),
        ([container(env=[{"name": "A", "$patch": "delete"}])], {f"{WORKER_RAY}.env": [B]}),
        ([container(env=[{"$patch": "replace"}, B])], {f"{WORKER_RAY}.env": [B]}),
        ([container(env=[])], {f"{WORKER_RAY}.env": []}),
        ([container(volumeMounts=[{**MOUNTS[1], "readOnly": True}])], {f"{WORKER_RAY}.volumeMounts.1.readOnly": True}),
        ([container("logs", image="tail")], {f"{WORKER_POD}.containers.1": {"name": "logs", "image": "tail"}}),
        ([group("gpu", template=template())], {"spec.workerGroupSpecs.1": GPU}),
        ([group(**{"$patch": "delete"})], {"spec.workerGroupSpecs": []}),
    ],
)
@pytest.mark.parametrize("form", [copy.deepcopy, yaml.safe_dump])
def test_patches_give_what_the_edited_manifest_would(patches, edits, form):
    base, given = form(document(BASE)), copy.deepcopy(patches)
    assert load_manifest(base, patches=given) == load_manifest(document({**BASE, **edits}))
    assert (base, given) == (form(document(BASE)), patches)


def test_a_patch_reaches_one_user_of_a_shared_anchor():
    shared = document()
    shared["spec"]["workerGroupSpecs"][0]["template"] = shared["spec"]["headGroupSpec"]["template"]
    patched = load_manifest(yaml.safe_dump(shared), patches=[container(image="next")])
    assert patched.document == document({f"{WORKER_RAY}.image": "next"})


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (group("smal", replicas=1), "patches[0].spec.workerGroupSpecs[smal]: is not in the manifest, which has small."),
        (group("gpu", template={"spec": {"containers": [{"name": "ray"}]}}), "whose containers have an image"),
        (
            container("worker", env=[A]),
            "[small].template.spec.containers[worker]: is not in the manifest, which has ray",
        ),
        (group("gpu", **{"$patch": "delete"}), "cannot be deleted"),
        ({"spec": {"workerGroupSpecs": [{"replicas": 1}]}}, "has an item with no groupName"),
        ({"spec": {"$patch": "drop"}}, "Use delete or replace"),
        ({"kind": "ConfigMap", "metadata": {"name": "none"}}, "matches 0 documents of kind ConfigMap"),
        ("prod.yaml", "lookup('ansible.builtin.file'"),
        ("a: [", "patches[0]: is not valid YAML"),
        (group(replicas="many"), "spec.workerGroupSpecs[0].replicas: must be a whole number"),
        ({"workerGroupSpecs": []}, "patches[0].workerGroupSpecs: is not a top-level field"),
    ],
)
def test_a_patch_that_fits_nothing_is_refused(patch, words):
    with pytest.raises(ManifestError) as raised:
        load_manifest(document(), patches=[patch])
    assert words in str(raised.value)


def test_a_complete_container_with_nearly_the_name_of_another_draws_a_warning():
    (warning,) = load_manifest(document(), patches=[container("rya", image="next")]).warnings
    assert "containers[rya]: is added beside ray" in warning


def test_a_patch_with_another_kind_is_for_that_document():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "new"}}
    patches = [{"kind": "ConfigMap", "data": {"a": None, "c": 3}}, secret]
    manifest = load_manifest([SETTINGS, document()], patches=patches)
    assert (manifest.document, manifest.others) == (document(), ({**SETTINGS, "data": {"b": "2", "c": "3"}}, secret))


def test_a_serve_config_is_merged_by_application_and_deployment():
    def service(replicas):
        deployments = [{"name": "A"}, {"name": "B", "num_replicas": replicas}]
        config = {"applications": [{"name": "app", "import_path": "a:b", "deployments": deployments}]}
        spec = {"rayClusterConfig": document()["spec"], "serveConfigV2": yaml.safe_dump(config)}
        return {"kind": "RayService", "metadata": {"name": "s"}, "spec": spec}

    config = {"applications": [{"name": "app", "deployments": [{"name": "B", "num_replicas": 9}]}]}
    patched = load_manifest(service(1), "RayService", patches=[{"spec": {"serveConfigV2": config}}])
    assert patched == load_manifest(service(9), "RayService")


def test_a_teardown_finds_the_patched_name_beside_a_wrong_patch():
    patches = [{"metadata": {"name": "prod", "namespace": "live"}}, group("none", replicas=1)]
    assert identify(document(), patches=patches) == {"name": "prod", "namespace": "live"}


def test_an_image_reaches_every_container_that_runs_ray_and_no_other():
    edits = {
        f"{HEAD_RAY}.image": "of-head",
        f"{WORKER_POD}.containers.1": {"name": "logs", "image": "tail"},
        f"{WORKER_POD}.initContainers": [{"name": "fetch", "image": IMAGE}],
        "spec.autoscalerOptions.image": "older",
    }
    wanted = json.dumps(document(edits))
    for old in ("of-head", IMAGE, "older"):
        wanted = wanted.replace(old, "next")
    assert load_manifest(document(edits), image="next").document == json.loads(wanted)


def test_an_image_for_a_job_with_no_cluster_of_its_own_is_refused():
    job = {"kind": "RayJob", "metadata": {"name": "j"}, "spec": {"clusterSelector": {"ray.io/cluster": "demo"}}}
    with pytest.raises(ManifestError, match="image: has nothing to change"):
        load_manifest(job, "RayJob", image="next")


def test_a_patch_that_names_another_cluster_of_the_file_leaves_this_one_alone():
    both, patch = [document(), document({"metadata.name": "b"})], {"metadata": {"name": "b"}, **group(replicas=9)}
    assert load_manifest(both, name="demo", patches=[patch]).document == document()
    patched = load_manifest(both, name="b", patches=[patch]).document
    assert patched == document({"metadata.name": "b", f"{WORKER}.replicas": 9})


def test_a_patch_of_any_shape_gives_a_manifest_or_an_error_that_says_so():
    chance, odd = random.Random(7), [None, 1, "x", [], {}, [1], [None], [[]], {"$patch": "delete"}, {"name": []}]

    def mutated(value):
        if chance.random() < 0.04:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: mutated(item) for key, item in value.items()}
        return [mutated(item) for item in value] if isinstance(value, list) else value

    outcomes = set()
    for _ in range(300):
        try:
            load_manifest(mutated(document(BASE)), patches=[mutated(document(BASE))], image="next")
            outcomes.add("loaded")
        except ManifestError:
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}
