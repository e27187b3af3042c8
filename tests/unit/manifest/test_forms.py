"""Duplicate keys, unknown fields, the file's other documents and the limits."""

from __future__ import annotations

import json
import time

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import identify, load_manifest
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_POD, WORKER_RAY, document

CLEAN = yaml.safe_dump(document())
COMPACT = json.dumps(document())


def problems(source):
    with pytest.raises(ManifestError) as raised:
        load_manifest(source)
    return raised.value.problems


def beside(text):
    return load_manifest(f"{text}\n---\n{CLEAN}")


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(CLEAN.encode("utf-16-le"), id="UTF-16 with no mark"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param(CLEAN.replace("\n", " \t\n") + "\x1a", id="trailing tabs and Ctrl-Z"),
        pytest.param(f"\ufeff# One\n---\n\ufeff{CLEAN}...\n", id="joined files"),
        pytest.param(f"{{}}\n{COMPACT}\n", id="jq"),
        pytest.param(f"---\n{json.dumps(document(), indent=chr(9))}", id="JSON after a separator"),
        pytest.param(CLEAN.replace("name: ray", "name: &same ray"), id="an anchor defined twice"),
        pytest.param(CLEAN.replace("replicas: 2", "replicas: 2\n    <<: [{replicas: 9}]"), id="own key over merged"),
        pytest.param(CLEAN.replace("replicas: 2", "<<: [{replicas: 2}, {replicas: 9}]"), id="first merge wins"),
        pytest.param(CLEAN.replace("replicas: 2", "replicas: 2.0\n    labels:\n    serviceType: ~"), id="helm"),
    ],
)
def test_each_form_gives_the_clean_result(source):
    manifest = load_manifest(source)
    assert (manifest.document, manifest.warnings) == (document(), ())


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (CLEAN.replace("  name: demo", "  name: old\n  name: demo"), 5),
        (COMPACT.replace('"name": "demo"', '"name": "{\\"",\n\t"name": "demo"'), 2),
    ],
    ids=["YAML", "JSON"],
)
def test_a_duplicate_key_warns_and_the_last_wins(source, line):
    manifest = load_manifest(source)
    assert manifest.document == document()
    assert manifest.warnings == (f"line {line}: the key name is written again, and the last one is used. Remove one.",)


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        (f"{WORKER}.maxReplica", "maxReplicas"),
        (f"{WORKER}.min_replicas", "minReplicas"),
        (f"{HEAD}.rayStartParameters", "rayStartParams"),
        ("metadata.lables", "labels"),
        (f"{HEAD}.template.metadata.anotations", "annotations"),
        (f"{WORKER_POD}.nodeselector", "nodeSelector"),
        (f"{WORKER_POD}.toleration", "tolerations"),
        (f"{WORKER_RAY}.resource", "resources"),
        (f"{WORKER_RAY}.resources.limit", "limits"),
        (f"{WORKER_RAY}.evn", "env"),
    ],
)
def test_a_misspelling_that_would_change_the_cluster_is_refused(path, meant):
    (problem,) = problems(document({path: {"a": "1"}}))
    assert problem.startswith(path.replace(".0", "[0]") + ": ")
    assert problem.endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize("path", [f"{HEAD}.replicas", f"{WORKER}.replica", "spec.owner"])
def test_a_field_that_changes_nothing_is_dropped_with_a_warning(path):
    manifest = load_manifest(document({path: 1}))
    assert manifest.document == document()
    assert [warning.partition(":")[0] for warning in manifest.warnings] == [path.replace(".0", "[0]")]


@pytest.mark.parametrize("path", [f"{WORKER_POD}.workloadRef", f"{WORKER_POD}.schedulingGroup", f"{HEAD_RAY}.ulimits"])
def test_a_field_of_a_newer_kubernetes_passes_through(path):
    manifest = load_manifest(document({path: {"name": "x"}}))
    assert manifest.document == document({path: {"name": "x"}})
    assert ["It is passed on" in warning for warning in manifest.warnings] == [True]


def test_a_key_that_swallowed_its_value_is_refused_and_not_quoted():
    (problem,) = problems(CLEAN.replace("name: ray", "name: ray\n          env: [{name: A, value:hunter2}]", 1))
    assert problem.endswith("env[0].value...: has no space after its colon. Add one.")


def test_problems_of_every_stage_come_at_once_and_none_twice():
    cluster = document({"metadata.name": "Bad_Name", f"{WORKER}.minReplicas": -1, f"{HEAD_RAY}.image": ["x"]})
    assert sorted(problem.partition(": ")[0] for problem in problems([{"kind": "ConfigMap"}, cluster])) == [
        "document 1 (ConfigMap).apiVersion",
        "document 1 (ConfigMap).metadata",
        "metadata.name",
        "spec.headGroupSpec.template.spec.containers[0].image",
        "spec.workerGroupSpecs[0].minReplicas",
    ]


def test_other_documents_get_text_where_text_is_meant():
    settings, redis, custom = beside("""
{apiVersion: v1, kind: ConfigMap, metadata: {name: 7, labels: {v: 1.10}}, data: {PORT: 8080, ON: no, EMPTY: }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec: {replicas: "1", template: {spec: {containers: [{name: r, args: [--port, 6379]}]}}}
---
{apiVersion: example.com/v1, kind: Service, metadata: {name: c}, spec: {type: 1, at: 12:30}}
""").others
    assert settings["metadata"] == {"name": "7", "labels": {"v": "1.10"}}
    assert settings["data"] == {"PORT": "8080", "ON": "no", "EMPTY": ""}
    assert redis["spec"]["replicas"] == 1
    assert redis["spec"]["template"]["spec"]["containers"][0]["args"] == ["--port", "6379"]
    assert custom["spec"] == {"type": 1, "at": "12:30"}


def test_a_repeated_document_warns_and_the_last_wins():
    manifest = beside("\n---\n".join(f"{{apiVersion: v1, kind: X, metadata: {{name: a}}, n: {n}}}" for n in (1, 2)))
    assert [other["n"] for other in manifest.others] == [2]
    assert "repeats X a" in manifest.warnings[0]


@pytest.mark.parametrize("kind", ["RayJob", "RayService"])
def test_another_ray_kind_is_named_and_not_applied(kind):
    manifest = beside(f"{{apiVersion: ray.io/v1, kind: {kind}, metadata: {{name: train}}}}")
    assert manifest.others == ()
    assert f"{kind} train is not applied" in manifest.warnings[0]


def test_a_manifest_that_is_not_valid_can_still_be_identified():
    source = "kind: RayJob\nmetadata: {name: job}\n---\nkind: RayCluster\nmetadata: {name: 010, namespace: ml}\nspec: 1"
    assert identify(source) == {"name": "010", "namespace": "ml"}
    assert identify(source, name="other") == {"name": "other", "namespace": "ml"}
    assert identify(source, "RayJob") == {"name": "job", "namespace": ""}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        pytest.param("#" * (8 * 2**20 + 1), "larger than 8 MiB", id="size"),
        pytest.param("a: " + "[" * 10**6, "levels deep", id="nesting"),
        pytest.param(f"a: &a {'x' * 10**6}\nb: [{'*a,' * 100}]", "more than 32 MiB", id="repeated text"),
        pytest.param(
            f"a: &a {{{','.join(f'k{n}: 1' for n in range(2000))}}}\nb: [{'{<<: *a},' * 2000}]", "values", id="merges"
        ),
        pytest.param("a: !vault x", "encrypt the whole file", id="vault tag"),
        pytest.param("a: {{ b }}", "line 1.*Render any template", id="template"),
    ],
)
def test_what_cannot_be_read_is_refused_quickly(source, words):
    started = time.process_time()
    with pytest.raises(ManifestError, match=words):
        load_manifest(source)
    assert time.process_time() - started < 3
