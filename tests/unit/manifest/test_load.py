"""Loading and normalising manifests as people save them."""

from __future__ import annotations

import json

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.model import Settings, cluster_spec
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.normalise import normalise_cluster
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_RAY, document

CLEAN = yaml.safe_dump(document())
UNQUOTED = """
kind: RayCluster
metadata: {name: demo, labels: {day: 2026-01-02, sign: =}}
spec:
  rayVersion: 2.10
  headGroupSpec: &head
    rayStartParams: {num-cpus: 0, include-dashboard: false, resources: {licence: 1}}
    template:
      spec:
        volumes: [{name: v, emptyDir: {}}, {name: c, configMap: {name: c, defaultMode: 0644}}]
        containers:
        - name: ray
          image: ray:test
          args: ["{{ x }}", $(VAR), 12:30]
          env: [{name: A, value: NO}, {name: B, value: 007}]
          resources: {limits: {cpu: 0.5}}
  workerGroupSpecs:
  - <<: *head
    groupName: 1
    replicas: "3"
"""


@pytest.mark.parametrize(
    "source",
    [
        CLEAN,
        f"---\n# Nothing.\n---\n{CLEAN}---\n",
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        json.dumps(document(), indent="\t"),
        [None, document()],
        {"kind": "List", "items": [document()]},
        document({"apiVersion": "ray.io/v1alpha1", "status.state": "ready", "metadata.uid": "1"}),
        document({f"{WORKER}.replicas": "2", f"{HEAD}.rayStartParams": None, f"{HEAD_RAY}.env": None}),
    ],
    ids=["plain", "empty documents", "BOM and CRLF", "UTF-16", "JSON", "list", "List", "exported", "text and nulls"],
)
def test_each_form_gives_the_clean_result(source):
    manifest = load_manifest(source)
    assert (manifest.document, manifest.others, manifest.warnings) == (document(), (), ())


def test_unquoted_values_get_the_type_of_their_field():
    loaded = load_manifest(UNQUOTED).document
    spec = cluster_spec(loaded, Settings())
    (group,) = spec.groups
    assert (spec.ray_version, group.name, group.replicas) == ("2.10", "1", 3)
    assert spec.labels == {"day": "2026-01-02", "sign": "="}
    assert group.start_params == {"num-cpus": "0", "include-dashboard": "false", "resources": """'{"licence":1}'"""}
    assert group.ray_container["args"] == ["{{ x }}", "$(VAR)", "12:30"]
    assert [variable["value"] for variable in group.ray_container["env"]] == ["NO", "007"]
    assert group.pod_spec["volumes"][0]["emptyDir"] == {}
    assert group.pod_spec["volumes"][1]["configMap"]["defaultMode"] == 0o644
    assert normalise_cluster(json.loads(json.dumps(loaded))) == (loaded, ())


def test_other_documents_are_kept():
    other = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}]}}
    assert load_manifest(yaml.safe_dump_all([other, document()])).others == (other,)


def test_name_renames_one_cluster_and_picks_among_several():
    assert load_manifest(document({"metadata": None}), name="new").document["metadata"] == {"name": "new"}
    second = document({"metadata.name": "second"})
    manifest = load_manifest([document(), second], name="second")
    assert (manifest.document, manifest.others) == (second, ())


def test_an_unknown_field_gets_a_suggestion():
    (warning,) = load_manifest(document({"spec.rayVerison": "2.52"})).warnings
    assert warning == "spec.rayVerison: is not a known field and is ignored. Did you mean rayVersion?"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "holds no RayCluster"),
        ("raycluster.yaml", "document 1: is not a Kubernetes object"),
        (b"a: caf\xe9\n", "not UTF-8"),
        ("a: 1\nb: [hunter2: : x", "not valid YAML at line 2"),
        ("a: *hunter2", "not valid YAML at line 1"),
        ("&a [*a]", "levels deep"),
        ("[" * 2000, "levels deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)), "fewer aliases"),
        ([document(), document({"metadata.name": "b"})], r"2 RayCluster documents \(demo, b\)"),
        (document({"metadata.name": None}), "metadata.name: is missing"),
        (document({HEAD: None}), "spec.headGroupSpec: is missing"),
        (document({f"{WORKER}.replicas": True}), "replicas: must be a whole number"),
        (document({f"{HEAD_RAY}.env": [{"name": "A", "value": {"hunter2": 1}}]}), r"env\[0\].value: must be text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_explain_and_quote_no_value(source, message):
    with pytest.raises(ManifestError, match=message) as raised:
        load_manifest(source)
    assert "hunter2" not in str(raised.value)


def test_all_problems_come_at_once():
    with pytest.raises(ManifestError) as raised:
        load_manifest(document({"spec.suspend": "maybe", f"{WORKER_RAY}.resources.limits.memory": "1GB"}))
    assert len(raised.value.problems) == 2
    assert "spec.workerGroupSpecs[0].template.spec.containers[0].resources.limits.memory:" in str(raised.value)
