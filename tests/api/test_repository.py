"""ray_apply, and its playbooks."""

import shutil
import subprocess

import pytest
import yaml

from tests.support.ansible_core import ansible_bin
from tests.support.clusters import container_of, names, pods, summary, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.objects import config_map, ray_cron_job, ray_job
from tests.support.playbooks import PROJECT_ROOT, ansible_environment
from tests.support.services import example_service
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ray")

ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}
PRUNE = {"set": "ml", "prune": True}


class Folder:
    def __init__(self, path):
        self.path = path
        self.src = [str(path)]
        path.mkdir()

    def put(self, **files):
        for name, documents in files.items():
            listed = documents if isinstance(documents, (list, tuple)) else [documents]
            (self.path / f"{name}.yaml").write_text(yaml.safe_dump_all(listed))

    def remove(self, *files):
        for name in files:
            (self.path / f"{name}.yaml").unlink()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "manifests")


def outcomes(result):
    return {f"{one['kind']} {one['name']}": one["outcome"] for one in result["objects"]}


def reading(name, manifest):
    return with_container(manifest, envFrom=[{"configMapRef": {"name": name}}])


@pytest.mark.slow
def test_all_kinds_come_up_and_then_nothing_is_written_and_a_file_takes_only_its_own(
    run, folder, kube, ray, audit, account
):
    options = {"src": folder.src, "kubeconfig": account("admin").kubeconfig, "keeper": False, **PRUNE}
    folder.put(
        a_job=ray_job(**ON_DEMO),
        clusters=[reading("settings", ray_cluster()), ray_cluster("other")],
        service=example_service(),
        settings=[config_map("settings", a="1"), config_map("alone")],
    )
    ray.on_submit = lambda job: job.finish()
    preview = run("ray_apply", check=True, **options)
    assert audit.writes() == []
    first = run("ray_apply", approved_plan=preview["plan"]["digest"], **options)
    everything = ["RayJob job", "RayCluster demo", "RayCluster other", "RayService greeter", "ConfigMap alone"]
    assert outcomes(first) == outcomes(preview) == dict.fromkeys(everything, "changed")

    folder.put(cron=ray_cron_job("@yearly", **ON_DEMO))
    assert outcomes(run("ray_apply", wait=False, **options))["RayCronJob nightly"] == "changed"
    mark, before = audit.mark(), uids(kube.list("pods"))
    second = run("ray_apply", **options)
    assert (second["changed"], second["drift"], audit.writes(since=mark), len(ray.submissions)) == (False, [], [], 1)

    folder.put(clusters=reading("settings", ray_cluster()), settings=config_map("settings", a="1"))
    folder.remove("cron")
    left = ["ConfigMap alone", "RayCluster other", "RayCronJob nightly"]
    reported = run("ray_apply", **{**options, "prune": False})
    assert (sorted(reported["left"]), audit.writes(since=mark)) == (left, [])
    others, preview = uids(pods(kube, cluster="other")), run("ray_apply", check=True, **options)
    pruned = run("ray_apply", approved_plan=preview["plan"]["digest"], **options)
    assert sorted(name for name, outcome in outcomes(pruned).items() if outcome != "unchanged") == left
    assert summary(pruned) == summary(preview)
    assert set(uids(kube.list("pods"))) == set(before) - set(others)
    assert (kube.get("configmaps", "alone"), kube.get("configmaps", "nightly-raycronjob")) == (None, None)
    assert not run("ray_apply", **options)["changed"]


def test_every_mistake_and_the_quota_as_a_sum_come_before_any_write(run, folder, kube, audit):
    broken = ray_cluster("broken")
    del container_of(broken)["image"]
    folder.put(
        good=[config_map("alone"), ray_cluster()], broken=broken, lost=ray_job(clusterSelector={"ray.io/cluster": "no"})
    )
    message = run.failing("ray_apply", src=folder.src, **PRUNE)["msg"]
    assert "broken.yaml: RayCluster broken" in message
    assert "lost.yaml: RayJob job: " in message

    folder.remove("broken", "lost")
    folder.put(other=ray_cluster("other"))
    kube.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": 3}}}
    )
    eventually(lambda: kube.get("resourcequotas", "few").get("status", {}).get("used"))
    assert "Together, these manifests would exceed the quota" in run.failing("ray_apply", src=folder.src)["msg"]
    assert audit.writes() == []


def test_a_failure_stops_only_what_needs_it_and_nothing_is_pruned(run, folder, kube, kubelet, ray):
    folder.put(old=config_map("old"), other=ray_cluster("other"))
    run("ray_apply", src=folder.src, **PRUNE)
    folder.remove("old")
    folder.put(
        demo=ray_cluster(),
        job=ray_job(**ON_DEMO),
        free=ray_job(name="free", clusterSelector={"ray.io/cluster": "other"}),
    )
    kubelet.start_pods = False

    result = run.failing("ray_apply", src=folder.src, wait_timeout=3, **PRUNE)

    assert outcomes(result) == {
        "RayCluster demo": "failed",
        "RayJob job": "skipped",
        "RayCluster other": "unchanged",
        "RayJob free": "changed",
    }
    assert ([job.id.partition("-")[0] for job in ray.submissions], result["left"]) == (["free"], ["ConfigMap old"])


def test_pruning_touches_nothing_outside_the_set(run, folder, kube):
    run("ray_cluster", definition=reading("needed", ray_cluster("outside")), wait=False)
    folder.put(stays=config_map("stays"), goes=[config_map(name) for name in ("goes", "moved", "made-anew", "needed")])
    run("ray_apply", src=folder.src, **PRUNE)
    run("ray_apply", definition=[config_map("moved")], set="another", prune=True)
    kube.delete("configmaps", "made-anew")
    kube.create(config_map("made-anew"))
    folder.remove("goes")

    result = run("ray_apply", src=folder.src, **PRUNE)

    assert outcomes(result) == {"ConfigMap stays": "unchanged", "ConfigMap goes": "removed"}
    assert all(kube.get("configmaps", name) for name in ("moved", "made-anew", "needed", "outside-raycluster"))
    assert "ConfigMap needed is not pruned, since RayCluster outside needs it." in result["warnings"]


def test_what_is_spared_keeps_what_it_needs(run, folder, kube, account, server):
    rbac, name = {"apiVersion": "rbac.authorization.k8s.io/v1"}, {"name": kube.namespace}
    role = {
        **rbac,
        "kind": "Role",
        "metadata": name,
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    }
    binding = {
        **rbac,
        "kind": "RoleBinding",
        "metadata": name,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", **name},
    }
    token = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "demo"},
        "stringData": {"auth_token": "a-token"},
    }
    cluster = reading("settings", ray_cluster(authOptions={"mode": "token"}))
    folder.put(a_binding=binding, goes=[role, cluster, token, config_map("settings")])
    run("ray_apply", src=folder.src, kubeconfig=account("admin").kubeconfig, keeper=False, **PRUNE)
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": name, "value": 1}
    everywhere = {"src": folder.src, "kubeconfig": server.kubeconfig, "keeper": False, **PRUNE}
    run("ray_apply", definition=[priority], **everywhere)
    run("ray_job", definition=ray_job(**ON_DEMO), wait=False)
    folder.remove("goes")

    result = run("ray_apply", force=True, **everywhere)

    assert result["left"] == ["RayCluster demo", f"Role {kube.namespace}", "ConfigMap settings", "Secret demo"]
    assert (result["changed"], bool(kube.get("priorityclasses", kube.namespace))) == (False, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "no manifest to apply"), ("", "holds no manifest"), ("kind: [", "b.yaml"), ("just: words", "b.yaml")],
)
def test_an_empty_or_unreadable_source_prunes_nothing(run, folder, audit, text, words):
    folder.put(a=config_map("a"), b=config_map("b"))
    run("ray_apply", src=folder.src, **PRUNE)
    if text is None:
        folder.remove("a", "b")
    else:
        (folder.path / "b.yaml").write_text(text)
    mark = audit.mark()
    assert words in run.failing("ray_apply", src=folder.src, **PRUNE)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize("busy", ["cluster", "job", "service", "claim"])
def test_running_work_and_data_are_pruned_only_with_force(run, folder, kube, ray, audit, busy):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    documents = {
        "cluster": ray_cluster(),
        "job": ray_job(rayClusterSpec=ray_cluster()["spec"]),
        "service": example_service(),
        "claim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
    }
    folder.put(stays=config_map("stays"), busy=documents[busy])
    run("ray_apply", src=folder.src, **PRUNE)
    if busy == "cluster":
        ray.put_work(*names(pods(kube, "workers")))
    folder.remove("busy")

    mark = audit.mark()
    assert "set force to go ahead" in run.failing("ray_apply", src=folder.src, **PRUNE)["msg"]
    assert audit.writes(since=mark) == []
    assert "removed" in outcomes(run("ray_apply", src=folder.src, force=True, **PRUNE)).values()
    assert kube.list("pods") == []


@pytest.mark.parametrize("end", ["finish", "fail"])
@pytest.mark.parametrize("policy", ["DeleteNone", "DeleteSelf"])
def test_a_job_that_has_ended_is_run_again_only_if_it_has_changed(run, folder, ray, end, policy):
    strategy = {"deletionStrategy": {"onSuccess": {"policy": policy}, "onFailure": {"policy": policy}}}
    folder.put(demo=ray_cluster(), job=ray_job(**ON_DEMO, **strategy))
    run("ray_apply", src=folder.src, **PRUNE)
    getattr(ray.job(), end)()
    run("ray_apply", src=folder.src, **PRUNE)
    assert (run("ray_apply", src=folder.src, **PRUNE)["changed"], len(ray.submissions)) == (False, 1)

    run("ray_apply", src=[f"{folder.path}/demo.yaml"], set="ml")
    folder.put(demo=ray_cluster(suspend=policy == "DeleteSelf"))
    run("ray_apply", src=folder.src, **PRUNE)
    assert len(ray.submissions) == 1

    folder.put(demo=ray_cluster(suspend=False), job=ray_job("false", **ON_DEMO, **strategy))
    run("ray_apply", src=folder.src, **PRUNE)
    assert len(ray.submissions) == 2


def test_a_job_that_deletes_itself_runs_once_its_cluster_has_come_up(run, folder, kubelet, ray):
    strategy = {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteSelf"}}
    folder.put(demo=ray_cluster(), job=ray_job(**ON_DEMO, deletionStrategy=strategy))
    kubelet.start_pods = False
    run.failing("ray_apply", src=folder.src, wait_timeout=1, **PRUNE)
    kubelet.start_pods = True
    run("ray_apply", src=folder.src, **PRUNE)
    assert len(ray.submissions) == 1


def test_one_digest_covers_the_set(run, folder, audit):
    folder.put(demo=ray_cluster(), a=config_map("a"), b=config_map("b"))
    run("ray_apply", src=folder.src, **PRUNE)
    folder.put(a=config_map("a", key="new"))
    approved = {"approved_plan": run("ray_apply", src=folder.src, check=True, **PRUNE)["plan"]["digest"], **PRUNE}

    run("ray_worker_group", cluster="demo", name="workers", replicas=2)
    mark = audit.mark()
    assert "RayCluster demo loses Pods of group workers" in run.failing("ray_apply", src=folder.src, **approved)["msg"]
    folder.remove("b")
    assert "ConfigMap b is removed" in run.failing("ray_apply", src=folder.src, **approved)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.slow
def test_the_drift_check_names_every_difference_and_writes_nothing(run, playbook, folder, kube, audit):
    folder.put(demo=reading("outside", ray_cluster()), service=example_service(), old=config_map("old"))
    kube.create(config_map("outside", a="1"))
    variables = {"ray_src": str(folder.path), "ray_set": "ml"}
    assert "RayService greeter: changed" in playbook("apply_ray", **variables).output
    playbook("check_ray_drift", **variables)

    kube.patch("configmaps", "outside", {"data": {"a": "2"}})
    folder.remove("old")
    folder.put(service=example_service(rayClusterDeletionDelaySeconds=7), job=ray_job(**ON_DEMO))
    mark = audit.mark()
    output = playbook("check_ray_drift", check_rc=False, **variables).output
    for words in (
        "RayCluster demo has 1 Pod with an older Secret or ConfigMap",
        "RayService greeter differs: spec.rayClusterDeletionDelaySeconds",
        "RayJob job differs",
        "ConfigMap old has left the set",
    ):
        assert words in output
    assert "Write ray_namespace" in playbook("apply_ray", check_rc=False, ray_namspace="ml", **variables).output
    assert audit.writes(since=mark) == []


def test_manifests_can_be_piped_to_the_playbook(editor, kube, tmp_path):
    programs = ansible_bin()
    done = subprocess.run(
        [programs / "ansible-playbook", PROJECT_ROOT / "playbooks/apply_ray.yml", "-e", "ray_src=-"],
        input="---\n# Source: chart/empty.yaml\n---\n"
        + yaml.safe_dump_all([ray_cluster(), config_map("a", text="{{ kept }}")]),
        env={**ansible_environment(programs), "KUBECONFIG": editor.kubeconfig, "ANSIBLE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    assert (len(pods(kube)), kube.get("configmaps", "a")["data"]) == (2, {"text": "{{ kept }}"})


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["staging", "production"])
def test_the_example_applies_on_another_checkout_what_it_has_previewed(playbook, account, kube, tmp_path, stage):
    pull, merge = (shutil.copytree(PROJECT_ROOT / "examples/repository", tmp_path / name) for name in ("pull", "merge"))
    options = {"stage": stage, "env": {"KUBECONFIG": account("admin").kubeconfig}}
    playbook(pull / "apply.yml", "--check", "--diff", **options)
    shutil.copy(pull / f"{stage}.plan", merge)

    (merge / "code/more.py").touch()
    assert "not the approved plan" in playbook(merge / "apply.yml", check_rc=False, **options).output
    (merge / "code/more.py").unlink()
    assert "RayCronJob report: changed" in playbook(merge / "apply.yml", **options).output
    assert len(pods(kube, "workers", "shared")) == {"staging": 1, "production": 3}[stage]
