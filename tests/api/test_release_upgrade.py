"""Today's code goes on from what an earlier release left in a cluster."""

import zipfile
from functools import partial

import pytest

from tests.support.clusters import is_ready, names, pods, uids, with_container, with_group
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_job
from tests.support.release import run_released
from tests.support.services import cluster_names, edited, example_service, selected_cluster
from tests.support.waiting import eventually
from tests.support.watching import history, list_pods

CLUSTERS = [
    ray_cluster("plain", groups={"workers": 2}),
    with_group(ray_cluster("scaling", enableInTreeAutoscaling=True), maxReplicas=3),
]
CRD = ("customresourcedefinitions", "rayclusters.ray.io")


@pytest.fixture
def released(earlier_release, account, namespace):
    def call(module, *, fails=False, **arguments):
        result = run_released(earlier_release, module, **{"kubeconfig": admin, "namespace": namespace, **arguments})
        assert bool(result.get("failed")) == fails, result.get("msg")
        return result

    admin = account("admin").kubeconfig
    return call


@pytest.fixture
def install_crd(earlier_release, run, server, kube):
    yield partial(run_released, earlier_release, "ray_crd", kubeconfig=server.kubeconfig)
    if kube.get(*CRD):
        kube.delete(*CRD)
    eventually(lambda: not kube.get(*CRD))
    run("ray_crd", kubeconfig=server.kubeconfig, state="absent")


def replace_a_worker(kube, cluster):
    before = pods(kube, "workers", cluster)
    kube.delete("pods", names(before)[0], grace=0)
    eventually(lambda: uids(pods(kube, "workers", cluster)) - uids(before))
    assert len(pods(kube, "workers", cluster)) == len(before)


@pytest.mark.slow
def test_no_pod_restarts_and_no_job_is_submitted_twice(released, install_crd, run, server, kube, ray, audit, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "train.py").write_text("print(1)")
    own = ray_job("python train.py", "own", rayClusterSpec=ray_cluster()["spec"], shutdownAfterJobFinishes=True)
    guest = ray_job("python train.py", "guest", clusterSelector={"ray.io/cluster": "scaling"})
    jobs = [
        {"definition": own, "working_dir": str(code), "keeper": True},
        {"definition": guest, "working_dir": str(code)},
    ]
    released("ray_cluster", definition=CLUSTERS[0], keeper=True, wait=False)
    released("ray_job", **jobs[0], wait=False)
    install_crd()
    released("ray_cluster", definition=CLUSTERS[1], wait=False)
    released("ray_job", **jobs[1], wait=False)
    assert names(kube.list("rayclusters")) == ["scaling"]
    before, mark = uids(kube.list("pods")), audit.mark()
    was_assigned = bool(kube.get("configmaps", "own-rayjob-keeper"))

    # With only `edit`, so that the keeper's Roles stay the release's.
    with running_keeper(server, kube, tmp_path):
        assert "rayops/_store/placeholders.py" not in zipfile.ZipFile(tmp_path / "keeper.zip").namelist()
        old_keeper = kube.get("configmaps", "rayops-keeper")["binaryData"]
        for manifest in CLUSTERS:
            assert run("ray_cluster", definition=manifest, wait=False)["cluster"]["status"]["outdatedPods"] == 0
        for job in jobs:
            assert run("ray_job", **job, wait=False)["job"]["status"]["jobStatus"] == "RUNNING"
    assert kube.get("configmaps", "rayops-keeper")["binaryData"] != old_keeper
    assert uids(kube.list("pods")) == before
    assert [
        w for w in audit.writes(since=mark) if (w.resource, w.verb) in (("pods", "delete"), ("secrets", "patch"))
    ] == []

    with running_keeper(server, kube, tmp_path):
        for cluster in ("plain", "scaling"):
            replace_a_worker(kube, cluster)
        assert len(before - uids(kube.list("pods"))) == 2
        for job in ray.submissions:
            job.finish("done\n")
        # The first release made no assignment, and `edit` cannot, so there the next run cleans up.
        eventually(lambda: not kube.get("configmaps", "own-rayjob-keeper"))
        assert bool(pods(kube, cluster=ray.job(1).cluster)) != was_assigned

    assert [run("ray_job", **job)["logs"] for job in jobs] == ["done\n"] * 2
    assert [job.status for job in ray.submissions] == ["SUCCEEDED"] * 2
    assert not pods(kube, cluster=ray.job(1).cluster)


def test_an_upgrade_of_a_service_goes_on_and_moves_no_traffic_early(released, run, kube, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    upgrade = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    released("ray_service", definition=[code, service])
    old = selected_cluster(kube)
    ray.hold_serve()
    eventually(
        lambda: released("ray_service", definition=upgrade, wait_timeout=2, fails=True) and ray.serve_configs[1:]
    )
    (new,) = cluster_names(kube) - {old}
    before = uids(kube.list("pods"))

    assert f"Traffic stays on RayCluster {old}" in run.failing("ray_service", definition=upgrade, wait_timeout=2)["msg"]
    assert (selected_cluster(kube), uids(kube.list("pods"))) == (old, before)

    kept = uids(pods(kube, cluster=new))
    ray.release_serve()
    run("ray_service", definition=upgrade)
    assert (selected_cluster(kube), cluster_names(kube), uids(kube.list("pods"))) == (new, {new}, kept)
    assert [sent.cluster for sent in ray.serve_configs] == [old, new]


@pytest.mark.extended
def test_a_run_finishes_a_rollout_beside_the_earlier_keeper(released, run, server, kube, kubelet, ray, tmp_path):
    manifest = ray_cluster(groups={"workers": 3})
    rolled = with_container(manifest, env=[{"name": "EDITION", "value": "2"}])
    released("ray_cluster", definition=manifest, keeper=True, wait=False)
    eventually(lambda: all(map(is_ready, pods(kube))))
    # The stand-in does not know the first release's way to drain.
    old, no_drain = uids(pods(kube, "workers")), {"force": True, "drain_timeout": 0}
    with running_keeper(server, kube, tmp_path):
        kubelet.start_pods = False
        eventually(
            lambda: (
                released("ray_cluster", definition=rolled, wait_timeout=2, fails=True, **no_drain)
                and uids(pods(kube, "workers")) - old
            )
        )
        kept = uids(pods(kube)) - old
        assert len(kept) == 2

        kubelet.start_pods = True
        run("ray_cluster", definition=rolled)

    assert (kept - uids(pods(kube)), old & uids(pods(kube)), len(pods(kube))) == (set(), set(), 4)
    assert run("ray_cluster_info", name="demo")["clusters"][0]["history"][-1]["outcome"] == "succeeded"


def halfway_through_an_upgrade(released, kube, ray):
    """Returns the new manifest, its cluster and the UIDs of that one's Pods."""
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    upgrade = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    released("ray_service", definition=[code, service], keeper=True)
    ray.hold_serve()
    eventually(
        lambda: released("ray_service", definition=upgrade, wait_timeout=2, fails=True) and ray.serve_configs[1:]
    )
    (new,) = cluster_names(kube) - {selected_cluster(kube)}
    return upgrade, new, uids(pods(kube, cluster=new))


@pytest.mark.extended
def test_a_run_finishes_an_upgrade_beside_the_earlier_keeper(released, editor, server, kube, ray, tmp_path):
    upgrade, new, kept = halfway_through_an_upgrade(released, kube, ray)
    with running_keeper(server, kube, tmp_path):
        task = ModuleProcess("ray_service", definition=upgrade, kubeconfig=editor.kubeconfig)
        eventually(lambda: kube.get("leases", "greeter-rayservice"))
        assert selected_cluster(kube) != new
        ray.release_serve()
        assert task.result().get("msg") is None
    assert (selected_cluster(kube), cluster_names(kube), uids(kube.list("pods"))) == (new, {new}, kept)
    assert [sent.cluster for sent in ray.serve_configs].count(new) == 1


@pytest.mark.extended
@pytest.mark.parametrize("earlier_release", ["second_release"], indirect=True)
@pytest.mark.parametrize("role", ["admin", "edit"])
def test_todays_keeper_finishes_the_upgrade_of_the_earlier_one(
    released, run, account, server, kube, ray, tmp_path, role
):
    _, new, kept = halfway_through_an_upgrade(released, kube, ray)
    with running_keeper(server, kube, tmp_path):
        assert run("ray_keeper", kubeconfig=account(role).kubeconfig, wait=False)["changed"]
    with running_keeper(server, kube, tmp_path):
        ray.release_serve()
        eventually(lambda: cluster_names(kube) == {new})
    assert (selected_cluster(kube), uids(kube.list("pods"))) == (new, kept)
    assert [sent.cluster for sent in ray.serve_configs].count(new) == 1


@pytest.mark.slow
def test_a_keeper_that_edit_has_upgraded_loses_no_log(released, run, server, kube, ray, tmp_path):
    """The first release's Role lacks the Secret, which its keeper did not look for in a log."""
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": {"A": "a-password"}})
    cluster = with_container(ray_cluster(), envFrom=[{"secretRef": {"name": "mine"}}])
    job = ray_job(rayClusterSpec=cluster["spec"], shutdownAfterJobFinishes=True)
    released("ray_job", definition=job, keeper=True, wait=False)
    assert run("ray_keeper", wait=False)["changed"]

    with running_keeper(server, kube, tmp_path):
        replace_a_worker(kube, ray.job().cluster)
        ray.job().finish("saw a-password\n")
        eventually(lambda: not kube.get("configmaps", "job-rayjob-keeper"))
        assert run("ray_job", definition=job)["logs"] == "saw ********\n"
    assert (kube.list("pods"), len(ray.submissions)) == ([], 1)


@pytest.mark.parametrize(
    "sizes", [{}, {"head_gpus": 1, "head_cpu": 2, "worker_gpus": "0", "worker_memory": "2Gi", "max_workers": "3"}]
)
def test_a_cluster_from_variables_keeps_its_pods(second_release, playbook, kube, kubelet, sizes):
    given = {"image": "rayproject/ray:2.61.0", **sizes}
    variables = {"raycluster_name": "demo", **{f"raycluster_{name}": value for name, value in given.items()}}
    definition = f"{{{{ lookup('template', '{second_release}/roles/raycluster/templates/raycluster.yaml.j2') }}}}"
    deploy = {"rayops.k8s.ray_cluster": {"definition": definition}, "vars": {"_raycluster_template_values": given}}
    assert playbook([deploy], **variables).rc == 0
    before = uids(pods(kube))

    assert playbook("deploy_raycluster.yml", **variables).rc == 0
    assert uids(pods(kube)) == before


@pytest.mark.slow
def test_a_released_service_goes_through_steps_with_no_gap_in_its_selector(released, run, kube, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    released("ray_service", definition=[code, service])
    before, start = uids(kube.list("pods")), list_pods(kube, "ray.io/serve")
    marked = run("ray_service", definition=[code, service])["actions"]
    assert {(action["verb"], action["kind"]) for action in marked} == {("update", "Pod")}
    upgrade = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})

    run("ray_service", definition=upgrade, canary={"steps": [50], "interval": 0, "pause": True})

    selecting = kube.get("services", "greeter-serve-svc")
    selector, switched = selecting["spec"]["selector"], int(selecting["metadata"]["resourceVersion"])
    at_the_switch = [
        state
        for state in history(kube, "ray.io/serve", start)
        if all(int(pod["metadata"]["resourceVersion"]) < switched for pod in state)
    ][-1]
    selected = [pod for pod in at_the_switch if is_ready(pod) and selector.items() <= pod["metadata"]["labels"].items()]
    assert ("ray.io/cluster" in selector, len(selected), before <= uids(selected)) == (False, 4, True)
