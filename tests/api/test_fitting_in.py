"""What the collection adds fits the namespace, the file's other documents and the user's own setup."""

import base64
import json

import pytest

from tests.support.clusters import container_of, group_of, pods, with_container
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import edited, example_service

pytestmark = pytest.mark.usefixtures("kubelet")

SERVICE_SPEC = {"spec": {"ports": [{"port": 8265}]}}


def document(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def token_source(pod):
    variables = {variable["name"]: variable for variable in pod["spec"]["containers"][0]["env"]}
    return variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]["name"]


def test_every_added_container_passes_the_limit_range_that_the_users_pass(run, kube, account):
    rule = {"type": "Container", "maxLimitRequestRatio": {"cpu": "2", "memory": "2"}, "min": {"memory": "600Mi"}}
    kube.create(document("LimitRange", "rules", spec={"limits": [rule]}))
    resources = {"requests": {"cpu": "400m", "memory": "1Gi"}, "limits": {"cpu": "800m", "memory": "2Gi"}}
    env = [{"name": "STORAGE_BACKEND", "value": "s3"}, {"name": "S3_REGION", "value": "here"}]
    manifest = ray_cluster(historyServerOptions={"collectorOptions": {"image": "collector", "env": env}})
    for group in ("headgroup", "workers"):
        container_of(manifest, group)["resources"] = resources
    options = {"definition": manifest, "keeper": True, "wait": False, "kubeconfig": account("admin").kubeconfig}

    run("ray_cluster", **options)

    assert [len(pod["spec"]["containers"]) for pod in pods(kube)] == [2, 2]
    keeper = kube.get("deployments", "rayops-keeper")["spec"]["template"]
    assert kube.create({**document("Pod", "like-the-keeper"), "spec": keeper["spec"]})
    assert not run("ray_cluster", **options)["changed"]


def test_with_a_proxy_only_on_the_head_workers_are_ready_without_one_and_take_no_requests(run, kube, ray):
    code, service = example_service()
    definition = [code, edited(service, {"serveConfigV2.proxy_location": "HeadOnly"})]
    status = run("ray_service", definition=definition)["service"]["status"]

    (worker,) = kube.list("pods", "ray.io/node-type=worker")
    assert "-/healthz" not in str(worker["spec"]["containers"][0]["readinessProbe"])
    assert (worker["metadata"]["labels"]["ray.io/serve"], status["numServeEndpoints"]) == ("false", 1)
    assert not run("ray_service", definition=definition)["changed"]


@pytest.mark.parametrize(("key", "source"), [("SETTING", "demo-auth-token"), ("auth_token", "demo")])
def test_a_secret_with_the_clusters_name_stays_the_users(run, kube, key, source):
    definition = [document("Secret", "demo", stringData={key: "value"}), ray_cluster()]
    run("ray_cluster", definition=definition)

    assert {token_source(pod) for pod in pods(kube)} == {source}
    assert "auth_token" in kube.get("secrets", source)["data"]
    assert not run("ray_cluster", definition=definition)["changed"]
    assert run("ray_cluster", name="demo")["access"]["token_secret"] == source
    run("ray_cluster", name="demo", state="absent")
    assert [secret["data"] for secret in kube.list("secrets")] == [{key: base64.b64encode(b"value").decode()}]


def test_so_does_one_that_was_made_beforehand_for_the_pods_to_read(run, kube):
    kube.create(document("Secret", "demo", stringData={"SETTING": "value"}))
    run("ray_cluster", definition=with_container(ray_cluster(), envFrom=[{"secretRef": {"name": "demo"}}]))
    assert {token_source(pod) for pod in pods(kube)} == {"demo-auth-token"}


@pytest.mark.parametrize(
    ("module", "main", "other"),
    [
        ("ray_cluster", ray_cluster(), document("Service", "demo-head-svc", **SERVICE_SPEC)),
        ("ray_cluster", ray_cluster(), document("ConfigMap", "demo-raycluster")),
        ("ray_job", ray_job(rayClusterSpec=ray_cluster()["spec"]), document("Service", "job-head-svc", **SERVICE_SPEC)),
        ("ray_job", ray_job(rayClusterSpec=ray_cluster()["spec"]), document("ConfigMap", "job-rayjob")),
        ("ray_service", example_service()[1], document("Service", "greeter-serve-svc", **SERVICE_SPEC)),
    ],
    ids=lambda value: value if isinstance(value, str) else value["metadata"]["name"],
)
def test_a_document_with_a_generated_name_is_refused(run, audit, module, main, other):
    for check in (True, False):
        message = run.failing(module, definition=[main, other], check=check, wait_timeout=5)["msg"]
        assert f"The file has a document for {other['kind']} {other['metadata']['name']}" in message
    assert audit.writes() == []


def test_a_document_cannot_take_over_what_has_been_generated(run, audit):
    run("ray_cluster", definition=ray_cluster())
    mark = audit.mark()
    late = document("Secret", "demo", stringData={"SETTING": "value"})
    assert "a document for Secret demo" in run.failing("ray_cluster", definition=[late, ray_cluster()])["msg"]
    assert audit.writes(since=mark) == []


def test_the_server_names_the_fields_that_it_drops(run):
    manifest = ray_cluster()
    group_of(manifest)["template"]["spec"]["volumes"] = [{"name": "v", "nfs": {"server": "a", "path": "/", "ro": True}}]
    account = document("ServiceAccount", "trainer", **{"automount=Zq7planted": False})

    warnings = run("ray_cluster", definition=[account, manifest], check=True)["warnings"]

    assert [warning.partition(" is not a field that this Kubernetes has")[0] for warning in warnings] == [
        "In ServiceAccount trainer, automount",
        "In a Pod of worker group workers, spec.volumes[0].nfs.ro",
    ]


def test_a_job_takes_its_requirements_and_modules_from_local_files(playbook, run, ray, audit, tmp_path):
    for name, text in {"src/main.py": "", "src/requirements.txt": "alpha==1\n", "lib/__init__.py": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    run("ray_cluster", definition=ray_cluster())
    on_demo = {"clusterSelector": {"ray.io/cluster": "demo"}}
    mark = audit.mark()
    missing = run.failing("ray_job", definition=ray_job(runtimeEnvYAML="pip: absent.txt", **on_demo), check=True)
    assert ("there is no absent.txt" in missing["msg"], audit.writes(since=mark)) == (True, [])

    manifest = ray_job(runtimeEnvYAML="{working_dir: ./src, pip: requirements.txt, py_modules: [lib]}", **on_demo)
    task = {"rayops.k8s.ray_job": {"definition": manifest, "wait": False}}
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task] * 2}]))
    assert playbook(tmp_path / "play.yml").changed == 1

    (job,) = ray.submissions
    assert (job.body["runtime_env"]["pip"], sorted(job.files)) == (["alpha==1"], ["main.py", "requirements.txt"])
    assert job.body["runtime_env"]["py_modules"][0].startswith("gcs://")
    assert not run("ray_job", name="job", wait=False)["changed"]
