"""Today's code goes on from what an earlier release left in a cluster."""

import zipfile
from functools import partial

import pytest

from tests.support.clusters import names, pods, uids, with_group
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.release import run_released
from tests.support.services import cluster_names, edited, example_service, selected_cluster
from tests.support.waiting import eventually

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
        eventually(lambda: not pods(kube, cluster=ray.job(1).cluster))

    assert [run("ray_job", **job)["logs"] for job in jobs] == ["done\n"] * 2
    assert [job.status for job in ray.submissions] == ["SUCCEEDED"] * 2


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
