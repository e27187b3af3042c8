"""A run under `approved_plan` does what its preview showed, or nothing."""

import copy
from types import SimpleNamespace

import pytest

from tests.support.clusters import group_of, names, pods, summary, with_container, with_group
from tests.support.manifests import ray_cluster
from tests.support.objects import config_map, ray_cron_job, ray_job
from tests.support.services import example_service

pytestmark = pytest.mark.usefixtures("ray")

REFUSED = "This is not the approved plan."
OWN = {"rayClusterSpec": ray_cluster()["spec"]}
#: By module: its manifest, the path to its cluster's spec, and its options.
KINDS = {
    "ray_cluster": (ray_cluster(), ["spec"], {}),
    "ray_job": (ray_job(**OWN), ["spec", "rayClusterSpec"], {"wait": False, "allow_restart": True}),
    "ray_service": (example_service()[1], ["spec", "rayClusterConfig"], {"analysis": {"seconds": 0}}),
    "ray_cron_job": (ray_cron_job(**OWN), ["spec", "jobTemplate", "rayClusterSpec"], {"wait": False}),
}


@pytest.fixture(params=KINDS)
def kind(request, run, account, tmp_path):
    """`call` runs its module, with its code in a folder, or for a cluster in a ConfigMap."""
    module, (manifest, path, options) = request.param, KINDS[request.param]
    if module == "ray_cron_job":
        options = {**options, "kubeconfig": account("admin").kubeconfig}

    def call(runner=run, *, code="one", replicas=1, image=None, **more):
        document = spec = copy.deepcopy(manifest)
        for key in path:
            spec = spec[key]
        group = spec["workerGroupSpecs"][0]
        group.update(replicas=replicas, minReplicas=0, maxReplicas=5)
        group["template"]["spec"]["containers"][0].update({"image": image} if image else {})
        (tmp_path / "main.py").write_text(code)
        folder = {} if module == "ray_cluster" else {"working_dir": str(tmp_path)}
        others = {"ray_cluster": [config_map("code", main=code)], "ray_service": [example_service()[0]]}
        return runner(module, definition=[document, *others.get(module, ())], **folder, **options, **more)

    call()
    return SimpleNamespace(module=module, call=call)


@pytest.mark.slow
def test_another_manifest_other_code_or_a_scale_voids_it_and_a_replaced_pod_does_not(kind, run, kube, audit):
    def refusal(**options):
        mark = audit.mark()
        result = kind.call(run.failing, approved_plan=digest, **options)
        assert (result["changed"], audit.writes(since=mark)) == (False, [])
        assert result["msg"].startswith(REFUSED)
        return result["msg"]

    digest = kind.call(check=True, replicas=2)["plan"]["digest"]
    assert "image" in refusal(replicas=2, image="rayproject/ray:other")
    assert "the code or the options are not as in the preview" in refusal(replicas=2, code="two")

    for pod in kube.list("pods", "ray.io/node-type=worker"):
        kube.delete("pods", pod["metadata"]["name"], grace=0)
    assert kind.call(check=True, replicas=2, approved_plan=digest)["changed"]
    kind.call()
    assert kind.call(replicas=2, approved_plan=digest)["changed"]
    assert not kind.call(replicas=2, approved_plan=digest)["changed"]

    digest = kind.call(check=True, replicas=2)["plan"]["digest"]
    kind.call(replicas=3)
    assert "replicas: 3 -> 2" in refusal(replicas=2)


@pytest.mark.parametrize("kind", ["ray_service", "ray_job"], indirect=True)
def test_a_scale_of_an_owners_cluster_voids_it(kind, run, kube, audit):
    digest = kind.call(check=True)["plan"]["digest"]
    (head,) = kube.list("pods", "ray.io/node-type=head")
    (group,) = {pod["metadata"]["labels"]["ray.io/group"] for pod in kube.list("pods", "ray.io/node-type=worker")}
    run("ray_worker_group", cluster=head["metadata"]["labels"]["ray.io/cluster"], name=group, replicas=2)
    mark = audit.mark()
    assert f"has more workers in group {group}" in kind.call(run.failing, approved_plan=digest)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize(
    "change", [{"definition": ray_cluster(groups={"workers": 0})}, {"name": "demo", "state": "suspended"}]
)
def test_force_is_approved_only_for_the_work_that_was_shown(run, kube, ray, change):
    run("ray_cluster", definition=ray_cluster())
    (worker,), forced = names(pods(kube, "workers")), {"force": True, "drain_timeout": 1, **change}
    ray.put_work(worker, name="shown")
    digest = run("ray_cluster", check=True, **forced)["plan"]["digest"]
    ray.put_work(worker, name="new")
    assert "may have its task new ended" in run.failing("ray_cluster", approved_plan=digest, **forced)["msg"]
    assert names(pods(kube, "workers")) == [worker]


def test_a_rollout_that_was_interrupted_is_finished_under_the_same_digest(run, kube, kubelet):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 3}))
    new = with_container(ray_cluster(groups={"workers": 3}), image="rayproject/ray:new")
    plan = run("ray_cluster", definition=new, check=True)["plan"]
    assert "RayCluster demo loses Pods of group workers (3)" in plan["changes"]

    kubelet.start_pods = False
    assert (
        "not Ready" in run.failing("ray_cluster", definition=new, approved_plan=plan["digest"], wait_timeout=2)["msg"]
    )
    kubelet.start_pods = True
    run("ray_cluster", definition=new, approved_plan=plan["digest"])
    assert [pod["spec"]["containers"][0]["image"] for pod in pods(kube, "workers")] == ["rayproject/ray:new"] * 3


def test_the_autoscalers_counts_do_not_void_it(run, kube, our_crd, account):
    admin = {"kubeconfig": account("admin").kubeconfig, "keeper": False}
    old = with_group(ray_cluster(enableInTreeAutoscaling=True), minReplicas=0, maxReplicas=5)
    run("ray_cluster", definition=old, **admin)
    new = with_container(old, image="rayproject/ray:new")
    digest = run("ray_cluster", definition=new, check=True, **admin)["plan"]["digest"]

    groups = kube.get("rayclusters", "demo")["spec"]["workerGroupSpecs"]
    kube.patch("rayclusters", "demo", {"spec": {"workerGroupSpecs": [{**groups[0], "replicas": 3}]}})
    run("ray_cluster", name="demo", **admin)
    run("ray_cluster", definition=new, approved_plan=digest, **admin)
    assert [pod["spec"]["containers"][0]["image"] for pod in pods(kube, "workers")] == ["rayproject/ray:new"] * 3
    run("ray_cluster", name="demo", state="absent", **admin)


def test_a_teardown_is_for_that_cluster_and_for_the_work_that_was_shown(run, kube, ray, audit):
    run("ray_cluster", definition=ray_cluster())
    absent = {"name": "demo", "state": "absent"}
    digest = run("ray_cluster", check=True, **absent)["plan"]["digest"]
    (worker,) = names(pods(kube, "workers"))

    ray.put_work(worker)
    mark = audit.mark()
    assert "may have its task work ended" in run.failing("ray_cluster", approved_plan=digest, **absent)["msg"]
    assert audit.writes(since=mark) == []

    ray.end_work(worker)
    run("ray_cluster", approved_plan=digest, **absent)
    run("ray_cluster", definition=ray_cluster())
    assert "RayCluster demo is removed" in run.failing("ray_cluster", approved_plan=digest, **absent)["msg"]


def test_a_scale_is_approved_from_one_count_to_another(run, kube):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    scale = {"cluster": "demo", "name": "workers", "replicas": 1}
    preview = run("ray_worker_group", check=True, **scale)
    run("ray_worker_group", **{**scale, "replicas": 3})
    assert REFUSED in run.failing("ray_worker_group", approved_plan=preview["plan"]["digest"], **scale)["msg"]

    run("ray_worker_group", **{**scale, "replicas": 2})
    assert summary(run("ray_worker_group", approved_plan=preview["plan"]["digest"], **scale)) == summary(preview)


def test_no_guess_at_a_secret_can_be_tried_against_the_digest(run, tmp_path):
    def plan(module, password):
        manifest = ray_cluster()
        group_of(manifest)["rayStartParams"]["redis-password"] = password
        manifest = with_container(
            manifest, env=[{"name": "DB_PASSWORD", "value": password}, {"name": "CONN", "value": f"db|{password}"}]
        )
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"key": password}}
        (tmp_path / ".env").write_text(f"API_TOKEN={password}\n")
        job = ray_job(rayClusterSpec=manifest["spec"], runtimeEnvYAML=f"env_vars: {{HF_TOKEN: {password}}}")
        options = {"definition": [job, secret], "working_dir": str(tmp_path), "wait": False, "allow_restart": True}
        options = options if module == "ray_job" else {"definition": [manifest, secret]}
        return run(module, check=password != "stored-Zq7", **options)["plan"]

    for module in ("ray_job", "ray_cluster", "ray_apply"):
        assert plan(module, "first-Zq7")["digest"] == plan(module, "second-Zq7")["digest"]
        plan(module, "stored-Zq7")
        changed = plan(module, "first-Zq7")
        assert changed["digest"] == plan(module, "second-Zq7")["digest"]
        assert "Secret db is changed" in changed["changes"]
        assert "first-Zq7" not in str(changed)


@pytest.mark.parametrize("text", ["", "yes", "1-abc", "2-" + "0" * 24])
def test_what_is_no_digest_is_refused(run, audit, text):
    assert "is not a plan's digest" in run.failing("ray_cluster", definition=ray_cluster(), approved_plan=text)["msg"]
    assert audit.writes() == []
