"""Jobs, services and drains from end to end, against the stand-in for Ray."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import condition, names, pods, uids
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_job
from tests.support.services import cluster_names, edited, example_service, selected_cluster, stored_service
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"]}


@pytest.fixture(params=["direct", "through the fault proxy"])
def connection(request):
    return {} if request.param == "direct" else request.getfixturevalue("through")


def test_a_job_runs_its_folder_once_and_its_cluster_goes(run, kube, ray, tmp_path, connection):
    (tmp_path / "train.py").write_text("print(1)")
    ray.on_submit = lambda job: job.finish("done\n")
    options = {"definition": ray_job(shutdownAfterJobFinishes=True, **OWN), "working_dir": str(tmp_path), **connection}

    assert run("ray_job", **options)["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert not run("ray_job", **options)["changed"]

    assert [job.files for job in ray.submissions] == [{"train.py": "print(1)"}]
    assert kube.list("pods") == []


def test_traffic_moves_only_once_the_new_cluster_serves(run, kube, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    kube.create(code)
    run("ray_service", definition=service)
    old = selected_cluster(kube)

    ray.hold_serve()
    changed = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(run, "ray_service", definition=changed, wait_timeout=60)
        new = eventually(lambda: ray.serve_configs[1:])[0].cluster
        asked = len(ray.requests)
        eventually(lambda: sum(request.cluster == new for request in ray.requests[asked:]) > 1)
        assert selected_cluster(kube) == old
        ray.release_serve()
        upgrade.result()

    assert (selected_cluster(kube), cluster_names(kube)) == (new, {new})


def test_a_broken_upgrade_leaves_the_old_version_serving_until_it_is_corrected(run, kube, ray):
    code, service = example_service()
    run("ray_service", definition=[code, service])
    first, secret = selected_cluster(kube), "correct-horse-battery"
    serving = uids(pods(kube, cluster=first))

    upgraded = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    breakage = {"import_path": "broken:app", "runtime_env": {"env_vars": {"API_TOKEN": secret}}}
    broken = edited(upgraded, {f"serveConfigV2.applications.0.{key}": value for key, value in breakage.items()})
    ray.fail_serve(f"RuntimeError: no model for {secret}")
    failure = run.failing("ray_service", definition=broken)
    assert "RuntimeError: no model for ********" in failure["msg"]
    assert f"What serves now is revision 1 on RayCluster {first}" in failure["msg"]
    status = stored_service(kube, "status")
    assert secret not in json.dumps([failure, kube.list("configmaps"), run("ray_service_info")])
    assert [condition(status, name)["status"] for name in ("Ready", "UpgradeInProgress")] == ["True", "False"]
    assert (selected_cluster(kube), uids(kube.list("pods")), ray.serves(first)) == (first, serving, True)

    ray.release_serve()
    run("ray_service", definition=upgraded, wait=False)
    (second,) = cluster_names(kube) - {first}
    assert selected_cluster(kube) == selected_cluster(kube, "greeter-head-svc") == second
    assert [sent.cluster for sent in ray.serve_configs].count(first) == 1


def test_a_scale_down_takes_the_idle_worker_and_waits_for_the_busy_one(run, kube, ray, connection):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    idle, busy = names(pods(kube, "workers"))
    ray.put_work(busy)

    with ThreadPoolExecutor() as pool:
        scale = pool.submit(run, "ray_cluster", definition=ray_cluster(groups={"workers": 0}), **connection)
        eventually(lambda: scale.done() or names(pods(kube, "workers")) == [busy])
        eventually(lambda: scale.done() or (busy, "PREEMPTION", True) in ray.drains)
        assert names(pods(kube, "workers")) == [busy]
        ray.end_work(busy)
        scale.result()

    assert (idle, "IDLE_TERMINATION", True) in ray.drains
    assert pods(kube, "workers") == []


def test_of_two_overlapping_runs_only_the_newer_code_runs(run, kube, kubelet, ray, editor, tmp_path):
    ray.on_submit = lambda job: job.finish()
    kubelet.start_pods = False
    run("ray_cluster", definition=ray_cluster(), wait=False)
    runs, options = [], {"name": "job", "cluster": "demo", "entrypoint": "true", "kubeconfig": editor.kubeconfig}
    for code in ("older", "newer"):
        (tmp_path / code).mkdir()
        (tmp_path / code / "train.py").write_text(code)
        before = kube.get("configmaps", "job-rayjob")
        runs.append(ModuleProcess("ray_job", working_dir=str(tmp_path / code), **options))
        eventually(lambda before=before: kube.get("configmaps", "job-rayjob") != before)
    kubelet.start_pods = True

    older, newer = (process.result() for process in runs)

    assert (older["failed"], "superseded" in older["msg"]) == (True, True)
    assert newer["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert [job.files for job in ray.submissions] == [{"train.py": "newer"}]


def test_a_pod_deleted_while_serve_loads_is_replaced_by_the_waiting_run(run, kube, ray):
    ray.hold_serve()
    with ThreadPoolExecutor() as pool:
        deploy = pool.submit(run, "ray_service", definition=example_service()[1], wait_timeout=60)
        cluster = eventually(lambda: ray.serve_configs)[0].cluster
        (lost,) = names(pods(kube, "workers", cluster))
        kube.delete("pods", lost, grace=0)
        eventually(lambda: deploy.done() or names(pods(kube, "workers", cluster)) not in ([], [lost]))
        assert not deploy.done()
        ray.release_serve()
        assert deploy.result()["service"]["status"]["serviceStatus"] == "Running"
