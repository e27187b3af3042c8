"""What cannot work is said before anything is written, and what can is let through."""

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.validate import validate_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.rayservice.spec import validate_service
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_POD, WORKER_RAY, cluster, document

PARAMS = f"{WORKER}.rayStartParams"
CLEAN = yaml.safe_dump(document())
OWN_COMMAND = {f"{WORKER_RAY}.args": ["$KUBERAY_GEN_RAY_START_CMD"]}
NGINX = {"name": "web", "image": "nginx:1"}


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("num-cpus", "0.5", "whole number"),
        ("num-cpus", "500m", "whole number"),
        ("num-gpus", "", "whole number"),
        ("num-gpus", "true", "whole number"),
        ("memory", "4Gi", "no unit"),
        ("object-store-memory", "1e9", "no unit"),
        ("object-store-memory", "2000", "below Ray's minimum"),
        ("num_cpus", "1", "Did you mean num-cpus?"),
        ("disable-usage-stats", "1", "true or false"),
        ("include-log-monitor", "maybe", "true or false"),
        ("log-style", "plain", "auto, record or pretty"),
        ("temp-dir", "true", "Give a value"),
        ("node-name", "two words", "not one word"),
        ("node-name", "it's", "not one word"),
        ("resources", '{"a": 1}', "Write it as a mapping"),
        ("resources", '{"a":1}', "Write it as a mapping"),
        ("resources", {"GPU": 1}, "only for custom resources"),
        ("port", "6379", "only for the head"),
        ("include-dashboard", "false", "only for the head"),
        ("system-config", "'{}'", "only for the head"),
    ],
)
def test_a_parameter_that_ray_start_refuses_is_refused(key, value, words):
    with pytest.raises(ManifestError) as raised:
        validate_cluster(cluster({f"{PARAMS}.{key}": value}))
    (problem,) = raised.value.problems
    assert problem.startswith(f"spec.workerGroupSpecs[0].rayStartParams.{key}: ")
    assert words in problem


def test_an_unknown_option_is_refused_only_for_a_ray_whose_options_are_known():
    with pytest.raises(ManifestError, match="is not an option of ray start"):
        validate_cluster(cluster({f"{PARAMS}.turbo": "1", "spec.rayVersion": "2.50.0"}))
    (warning,) = validate_cluster(cluster({f"{PARAMS}.turbo": "1", "spec.rayVersion": "2.99.0"}))
    assert "a Ray that lacks it will stop" in warning


@pytest.mark.parametrize(
    "edits",
    [
        {
            PARAMS: {
                "num-cpus": "'2'",
                "memory": "$(MEMORY)",
                "num-gpus": "`gpus`",
                "object-store-memory": "100_000_000",
            }
        },
        {PARAMS: {"resources": r'"{\"a\": 0.5}"', "verbose": "True", "no-such-flag": "false", "node-name": "'a b'"}},
        {f"{HEAD}.rayStartParams": {"system-config": """'{"a": 1}'""", "include-dashboard": "False"}},
        {f"{PARAMS}.num-cpus": "0.5", f"{WORKER_RAY}.args": ["ray start --block"]},
        {f"{PARAMS}.block": "false", f"{PARAMS}.node-name": "$(NAME)", **OWN_COMMAND},
        {f"{WORKER_POD}.hostNetwork": True, f"{WORKER_POD}.dnsPolicy": "ClusterFirstWithHostNet"},
        {f"{WORKER_POD}.containers": [{"name": "ray-worker", "image": "ml:1"}, {"name": "b", "image": "x/ray:1"}]},
        {f"{WORKER_POD}.containers": [{"name": "main", "image": "ml:1"}, {"name": "ray-logs", "image": "xray:1"}]},
    ],
)
def test_what_works_passes_quietly(edits):
    assert validate_cluster(cluster(edits)) == ()


@pytest.mark.parametrize(
    ("edits", "field", "words"),
    [
        ({f"{PARAMS}.block": "false"}, "block", "has no effect"),
        ({f"{PARAMS}.node-ip-address": "$POD_IP", **OWN_COMMAND}, "node-ip-address", "eval"),
        ({f"{WORKER_POD}.containers": [NGINX, {"name": "b", "image": "x/ray:1"}]}, "containers[0]", "List b first"),
        ({f"{WORKER_POD}.containers": [NGINX, {"name": "worker", "image": "ml"}]}, "containers[0]", "is Ray's"),
        ({f"{WORKER_POD}.hostNetwork": True}, "dnsPolicy", "Set it to ClusterFirstWithHostNet"),
        ({f"{WORKER_POD}.dnsPolicy": "Default"}, "dnsPolicy", "Set it to ClusterFirst."),
    ],
)
def test_what_is_unlikely_to_work_draws_a_warning(edits, field, words):
    (warning,) = validate_cluster(cluster(edits))
    assert warning.partition(": ")[0].endswith(field)
    assert words in warning


@pytest.mark.parametrize(("version", "params"), [("2.44.1", {}), ("2.45.0", None)])
def test_an_older_autoscaler_finds_start_parameters_in_every_group(version, params):
    raw = cluster({"spec.enableInTreeAutoscaling": True, "spec.rayVersion": version}).raw
    assert [group.get("rayStartParams") for group in (raw["headGroupSpec"], *raw["workerGroupSpecs"])] == [params] * 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("image: {tag: 2.61.0}\nworker: {replicas: 2}", "helm template NAME kuberay/ray-cluster -f"),
        ("kind: Kustomization\nresources: [a.yaml]", "kubectl kustomize"),
        ("cluster_name: a\nprovider: {type: aws}", "ray up"),
        ("applications: [{import_path: a:b}]", "serveConfigV2"),
        ("- hosts: all", "playbook"),
        (f"```yaml\n{CLEAN}```\n", "Markdown fence at line 1"),
        (f"Here it is:\n\n~~~\n{CLEAN}~~~\n", "Markdown fence at line 3"),
        (CLEAN.replace("  name: demo", "\xa0\xa0name: demo"), "no-break space (U+00A0) at line 4"),
        (CLEAN.replace("    replicas", "\xa0 \xa0 replicas"), "no-break space (U+00A0) at line 15"),
        (CLEAN.replace("  ", "\xa0\xa0"), "no-break space (U+00A0) at line 4"),
        (CLEAN.replace("name: demo", "name:\xa0demo"), "no-break space (U+00A0) at line 4"),
        (CLEAN.replace("- image", "-\u2003image"), "em space (U+2003) at line 11"),
        (CLEAN.replace("RayCluster", "raycluster"), "Write RayCluster"),
        (f"{CLEAN}---\n{{apiVersion: v1, kind: Configmap, metadata: {{name: a}}}}", "Write ConfigMap"),
    ],
    ids=lambda value: value[-24:],
)
def test_the_cause_of_an_unreadable_file_is_named(source, words):
    with pytest.raises(ManifestError) as raised:
        load_manifest(source)
    assert words in str(raised.value)


def test_fences_and_odd_spaces_inside_text_are_the_users_own():
    notes = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: 5\xa0kg\n  b: |\n    ```\n    \xa0x\n"
    manifest = load_manifest(f"{CLEAN}---\n{notes}")
    assert (manifest.others[0]["data"], manifest.warnings) == ({"a": "5\xa0kg", "b": "```\n\xa0x\n"}, ())
    (warning,) = load_manifest(CLEAN.replace("name: demo", "name: demo\n  annotations: {a: b\xa0}")).warnings
    assert warning.startswith("line 5: has the no-break space")
    (warning,) = load_manifest(CLEAN.replace("name: demo", "name: demo\n  annotations: {a: \u201cb\u201d}")).warnings
    assert warning.startswith("line 5: has curly quotes")


@pytest.mark.parametrize(
    ("edits", "fields"),
    [
        ({f"{HEAD_RAY}.image": "ray:{{ tag }}"}, ["image"]),
        ({f"{HEAD_RAY}.image": "${REGISTRY}/ray"}, ["image"]),
        ({f"{HEAD_RAY}.env": [{"name": "A", "value": "{{ vault_a }}"}]}, ["value"]),
        ({f"{HEAD_RAY}.args": ["inspect --format '{{.Id}}'"], "metadata.annotations.a": "{{ with secret }}"}, []),
    ],
)
def test_a_placeholder_in_a_file_draws_a_warning(edits, fields):
    warnings = load_manifest(yaml.safe_dump(document(edits)).encode()).warnings
    assert [warning.partition(": ")[0].rpartition(".")[2] for warning in warnings] == fields
    assert all("src is not a template" in warning for warning in warnings)
    assert load_manifest(document(edits)).warnings == ()


def service_with(runtime_env):
    config = {"applications": [{"import_path": "a:b", "runtime_env": runtime_env}]}
    spec = {"rayClusterConfig": document()["spec"], "serveConfigV2": config}
    return load_manifest({"kind": "RayService", "metadata": {"name": "s"}, "spec": spec}, "RayService").document


@pytest.mark.parametrize(
    ("runtime_env", "words"),
    [
        ({"pip": ["a"], "conda": "b"}, "has pip and conda"),
        ({"working_dir": "./src"}, "working_dir: is a path, and Serve takes only a URL"),
        ({"py_modules": ["s3://a/b.zip", "lib"]}, "py_modules: is a path"),
    ],
)
def test_a_runtime_environment_that_serve_refuses_is_refused(runtime_env, words):
    with pytest.raises(ManifestError, match=words):
        validate_service(service_with(runtime_env))


def test_the_variables_of_a_serve_application_are_text():
    assert '"env_vars":{"PORT":"80"}' in service_with({"env_vars": {"PORT": 80}})["spec"]["serveConfigV2"]
