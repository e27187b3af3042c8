"""The RayCluster record and its CRD. Each test leaves the API server without a CRD."""

import copy

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.crd import render_crd
from tests.support import pod_status
from tests.support.clusters import names, pods, uids, with_container, with_group
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

CRDS, NAME = "customresourcedefinitions", "rayclusters.ray.io"
AUTOSCALED = with_group(ray_cluster(groups={"workers": 3}, enableInTreeAutoscaling=True), maxReplicas=5)


@pytest.fixture
def editor(account):
    return account("admin")


@pytest.fixture
def ray_crd(run, server, kube):
    def call(method=run, **options):
        return method("ray_crd", kubeconfig=server.kubeconfig, **options)

    yield call
    kube.delete(CRDS, NAME)
    eventually(lambda: not kube.get(CRDS, NAME))
    call(state="absent")


def another_crd():
    """Like KubeRay's in what matters: not ours, with more defaults, and dropping status fields that it lacks."""
    crd = copy.deepcopy(render_crd())
    del crd["metadata"]["labels"], crd["spec"]["names"]["categories"]
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    schema["spec"]["properties"]["workerGroupSpecs"]["items"]["properties"]["priority"] = {
        "type": "integer",
        "default": 0,
    }
    fields = ["state", "reason", "stateTransitionTimes", "observedGeneration", "lastUpdateTime"]
    fields += ["conditions", "head", "endpoints"]
    fields += [f"{kind}WorkerReplicas" for kind in ("ready", "available", "desired", "min", "max")]
    fields += [f"desired{kind}" for kind in ("CPU", "Memory", "GPU", "TPU")]
    schema["status"] = {
        "type": "object",
        "properties": {f: {"x-kubernetes-preserve-unknown-fields": True} for f in fields},
    }
    return crd


def patch_like_ray(kube, **fields):
    operations = [
        {"op": "replace", "path": f"/spec/workerGroupSpecs/0/{key}", "value": value} for key, value in fields.items()
    ]
    return kube.patch("rayclusters", "demo", operations)


def test_with_our_crd_a_cluster_is_a_raycluster(ray_crd, run, playbook, server, kube, audit, account):
    assert ray_crd(check=True)["changed"]
    assert kube.get(CRDS, NAME) is None
    assert playbook("install_ray_crd", ray_crd_kubeconfig=server.kubeconfig).changed == 1
    assert not ray_crd()["changed"]
    as_edit = {"kubeconfig": account("edit").kubeconfig}

    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}), **as_edit)
    run("ray_worker_group", cluster="demo", replicas=3, **as_edit)

    record = kube.get("rayclusters", "demo")
    assert (kube.get("configmaps", "demo-raycluster"), record["metadata"]["labels"]["rayops.k8s/state"]) == (
        None,
        "Ready",
    )
    assert record["metadata"]["generation"] == record["status"]["observedGeneration"] == 2
    assert {pod["metadata"]["ownerReferences"][0]["uid"] for pod in pods(kube)} == uids([record])
    assert " ".join(kube.kubectl("get", "rayclusters", "--no-headers").split()[:8]) == "demo 3 3 3 200m 1Gi 0 ready"
    mark = audit.mark()
    assert not run("ray_cluster", definition=ray_cluster(groups={"workers": 3}), **as_edit)["changed"]
    assert not run("ray_cluster", definition=kube.kubectl("get", "raycluster", "demo", "-o", "yaml"), **as_edit)[
        "changed"
    ]
    assert len(run("ray_cluster_info", kubeconfig=account("view").kubeconfig)["clusters"]) == 1
    assert audit.writes(since=mark) == []

    assert f"{kube.namespace}/demo" in ray_crd(run.failing, state="absent")["msg"]
    run("ray_cluster", name="demo", state="absent", **as_edit)
    assert (kube.list("rayclusters"), kube.list("pods")) == ([], [])
    ray_crd(state="absent")
    assert kube.get(CRDS, NAME) is None


def test_a_cluster_keeps_its_kind_of_record_and_a_strangers_raycluster_is_left_alone(ray_crd, run, kube, audit):
    run("ray_cluster", definition=ray_cluster())
    ray_crd()
    theirs, mark = kube.create(ray_cluster(name="theirs")), audit.mark()
    assert not run("ray_cluster", definition=ray_cluster())["changed"]
    assert "Tear the cluster down" in run.failing("ray_cluster", name="demo", record="custom_resource")["msg"]
    assert "did not create" in run.failing("ray_cluster", definition=ray_cluster(name="theirs"))["msg"]
    assert not run("ray_cluster", name="theirs", state="absent")["changed"]
    listed = run("ray_cluster_info")["clusters"]
    assert (names(listed), [one.get("managed_by") for one in listed]) == (["demo", "theirs"], [None, "kuberay"])
    assert (audit.writes(since=mark), kube.get("rayclusters", "theirs")) == ([], theirs)


def test_another_crd_is_never_touched_and_is_used_only_on_request(ray_crd, run, kube, audit):
    theirs = kube.create(another_crd())["spec"]
    assert "left as it is" in ray_crd()["warnings"][0]
    eventually(lambda: "rayclusters" in kube.kubectl("api-resources", "--api-group=ray.io"))
    run("ray_cluster", definition={**AUTOSCALED, "metadata": {"name": "plain"}}, wait=False)
    run("ray_cluster", definition=ray_cluster(), record="custom_resource")
    assert names(kube.list("rayclusters")) == ["demo"]

    mark = audit.mark()
    assert not run("ray_cluster", definition=ray_cluster())["changed"]
    assert audit.writes(since=mark) == []
    ray_crd(state="absent")
    assert kube.get(CRDS, NAME)["spec"] == theirs


def test_the_keeper_follows_the_autoscaler_and_a_deploy_does_not_undo_it(ray_crd, run, server, kube, tmp_path):
    ray_crd()
    run("ray_cluster", definition=AUTOSCALED, wait=False)
    with running_keeper(server, kube, tmp_path):
        patch_like_ray(kube, replicas=5)
        five = eventually(lambda: len(pods(kube, "workers")) == 5 and pods(kube, "workers"))
        generation = patch_like_ray(kube, replicas=3, scaleStrategy={"workersToDelete": names(five[:1])})["metadata"][
            "generation"
        ]
        eventually(lambda: kube.get("rayclusters", "demo")["status"]["observedGeneration"] == generation)
        assert uids(pods(kube, "workers")) == uids(five[1:]), "only the autoscaler picks who goes"
        assert not run("ray_cluster", definition=with_group(AUTOSCALED, replicas=1), wait=False)["changed"]
    (rule,) = [rule for rule in kube.get("roles", "demo")["rules"] if "rayclusters" in rule["resources"]]
    assert rule["resourceNames"] == ["demo"]


@pytest.mark.parametrize(
    "manifest", [with_group(AUTOSCALED, maxReplicas=1), ray_cluster(groups={}, enableInTreeAutoscaling=True)]
)
def test_the_autoscaler_sees_a_lower_bound_only_after_the_surplus_has_gone(ray_crd, run, kube, kubelet, manifest):
    def bounds():
        return [group["maxReplicas"] for group in kube.get("rayclusters", "demo")["spec"]["workerGroupSpecs"]]

    ray_crd()
    run("ray_cluster", definition=AUTOSCALED, keeper=False)
    (head,) = pods(kube, "headgroup")
    kubelet.set_status(head["metadata"]["name"], pod_status.unready(head))
    run.failing("ray_cluster", definition=manifest, drain_timeout=0)
    assert (bounds(), len(pods(kube, "workers"))) == ([5], 3)

    kubelet.set_status(head["metadata"]["name"], pod_status.ready(head))
    run("ray_cluster", name="demo", force=True)
    wanted = [group["maxReplicas"] for group in manifest["spec"]["workerGroupSpecs"]]
    assert (bounds(), len(pods(kube, "workers"))) == (wanted, sum(wanted))
    record = kube.get("rayclusters", "demo")
    assert record["metadata"]["generation"] == record["status"]["observedGeneration"]
    assert not run("ray_cluster", definition=manifest)["changed"]


def test_under_its_own_role_the_keeper_sees_a_job_to_its_end(run, ray_crd, server, kube, ray, tmp_path):
    ray_crd()
    manifest = ray_job(shutdownAfterJobFinishes=True, rayClusterSpec=ray_cluster()["spec"])
    run("ray_job", definition=manifest, wait=False, keeper=True)
    assert len(kube.list("rayclusters")) == 1
    with running_keeper(server, kube, tmp_path):
        ray.job().finish("the last line\n")
        eventually(lambda: not kube.list("rayclusters"))
    assert run("ray_job", name="job")["logs"] == "the last line\n"


def test_without_a_right_to_rayclusters_a_run_says_so_and_does_not_take_the_cluster_for_gone(
    ray_crd, run, kube, account
):
    ray_crd()
    run("ray_cluster", definition=ray_cluster())
    rule = {
        "apiGroups": [""],
        "resources": ["pods", "services", "secrets", "configmaps"],
        "verbs": ["get", "list", "delete"],
    }
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": kube.namespace}}
    kube.create({**role, "rules": [rule]})
    limited = {"kubeconfig": account(kube.namespace).kubeconfig}

    right = "rayclusters in the API group ray.io"
    assert right in run.failing("ray_cluster", name="demo", state="absent", **limited)["msg"]
    assert [right in warning for warning in run("ray_cluster_info", **limited)["warnings"]] == [True]
    assert not run("ray_cluster", name="another", state="absent", **limited)["changed"]


def test_a_group_too_large_for_an_annotation_rolls_under_the_keeper(ray_crd, run, kube):
    ray_crd()
    env = [{"name": f"V{number}", "value": "x" * 27 * 1024} for number in range(10)]
    options = {"keeper": True, "wait": False, "force": True}
    run("ray_cluster", definition=with_container(ray_cluster(), env=env), **options)
    run("ray_cluster_status", name="demo", wait_for="Ready")

    result = run("ray_cluster", definition=with_container(ray_cluster(), env=env, image="next"), **options)

    assert [pod["spec"]["containers"][0]["image"] for pod in pods(kube, "workers")] == ["next"]
    assert "too large for the record to hold its earlier template" in result["warnings"][0]
