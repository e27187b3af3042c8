"""`keeper: auto`, and what follows from it for evictions."""

import pytest

from tests.support import pod_status
from tests.support.clusters import evict, names, pods, stored, uids, with_default_grace
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.playbooks import PROJECT_ROOT
from tests.support.release import run_released
from tests.support.services import edited, example_service, selected_cluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ray")

MANIFEST = with_default_grace(ray_cluster())


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig}


def controlled(kube):
    return {pod["metadata"]["ownerReferences"][0]["controller"] for pod in pods(kube)}


def about_the_keeper(result):
    return [line for line in (*result["notes"], *result["warnings"]) if "keeper" in line]


def test_it_comes_with_admin_stays_with_edit_and_pods_name_a_controller_only_with_it(run, admin, kube, audit):
    (note,) = about_the_keeper(run("ray_cluster", definition=MANIFEST))
    assert ("admin role" in note, "\n" in note, kube.list("deployments"), controlled(kube)) == (
        True,
        False,
        [],
        {False},
    )
    before = uids(pods(kube))

    preview, result = (run("ray_cluster", check=check, name="demo", **admin) for check in (True, False))
    assert (preview["actions"], about_the_keeper(result), controlled(kube)) == (result["actions"], [], {True})
    mark = audit.mark()
    assert (about_the_keeper(run("ray_cluster", definition=MANIFEST)), audit.writes(since=mark)) == ([], [])

    run("ray_cluster", name="demo", keeper=False, **admin)
    run("ray_cluster", name="demo", **admin)
    assert (kube.list("deployments"), controlled(kube), uids(pods(kube))) == ([], {False}, before)


@pytest.mark.parametrize("hard", [{"pods": "2"}, {"count/configmaps": "1"}, {"count/deployments.apps": "0"}])
def test_it_takes_no_room_that_ray_needs(run, admin, kube, hard):
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": hard}})
    eventually(lambda: kube.get("resourcequotas", "tight")["status"].get("used"))

    (note,) = about_the_keeper(run("ray_cluster", definition=MANIFEST, **admin))

    assert (f"tight limits {next(iter(hard))}" in note, kube.list("deployments"), len(pods(kube))) == (True, [], 2)


def test_a_job_that_admin_ran_with_it_runs_again_with_edit_and_without(run, admin, kube, ray):
    ray.on_submit = lambda job: job.finish()
    job = ray_job(rayClusterSpec=MANIFEST["spec"], shutdownAfterJobFinishes=True)
    assert ("create", "Deployment") in [
        (one["verb"], one["kind"]) for one in run("ray_job", definition=job, **admin)["actions"]
    ]
    assert run("ray_job", definition=job)["actions"] == []

    (note,) = about_the_keeper(run("ray_job", definition=job, rerun=True))
    assert ("admin role" in note, len(ray.submissions)) == (True, 2)


@pytest.mark.parametrize("option", [{"lifetime": 60}, {"protect_from_drain": True}])
def test_what_needs_it_is_refused_without_it(run, audit, option):
    assert "keeper is false" in run.failing("ray_cluster", definition=MANIFEST, keeper=False, **option)["msg"]
    assert "admin role" in run.failing("ray_cluster", definition=MANIFEST, **option)["msg"]
    assert audit.writes() == []


def test_our_own_removals_do_not_wait_out_the_grace_period(run, kube, kubelet):
    result = run("ray_cluster", definition=MANIFEST)
    assert result["access"]["client_address"] == f"ray://demo-head-svc.{kube.namespace}.svc.cluster.local:10001"
    assert "with Ray 2.61.0 and Python 3.11.2" in "".join(result["access"]["instructions"])
    (worker,), kubelet.finish_deletions = pods(kube, "workers"), False
    assert worker["spec"]["terminationGracePeriodSeconds"] == 600

    run("ray_cluster", name="demo", state="absent", wait=False)

    assert kube.get("pods", worker["metadata"]["name"])["metadata"]["deletionGracePeriodSeconds"] == 1


def test_an_earlier_releases_workers_stay_and_the_status_counts_them(second_release, run, admin, kube, namespace):
    run_released(second_release, "ray_cluster", definition=MANIFEST, namespace=namespace, **admin)
    before = uids(pods(kube))

    status = run("ray_cluster", definition=MANIFEST, **admin)["cluster"]["status"]
    assert (status["workersWithoutSelfDrain"], uids(pods(kube))) == (1, before)
    assert pods(kube, "headgroup")[0]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"

    assert "workersWithoutSelfDrain" not in run("ray_cluster", name="demo", state="restarted")["cluster"]["status"]


def test_a_services_budget_counts_only_workers_that_serve_and_yields_to_one_of_the_users(run, admin, kube, kubelet):
    code, service = example_service()
    service = edited(service, {"rayClusterConfig.workerGroupSpecs.0.replicas": 3})
    run("ray_service", definition=[code, service], **admin)
    # The stand-in's replica is on the oldest.
    workers = pods(kube, "workers", selected_cluster(kube))
    *serving, spare = sorted(workers, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
    kubelet.set_status(spare["metadata"]["name"], pod_status.unready(spare))
    kubelet.finish_deletions = False

    assert run("ray_service", definition=service, **admin)["actions"] == []
    eventually(lambda: evict(kube, names(serving)[0]))
    assert (evict(kube, names(serving)[1]), evict(kube, spare["metadata"]["name"])) == (False, True)

    kubelet.finish_deletions = True
    spec = {"minAvailable": 1, "selector": {"matchExpressions": [{"key": "ray.io/group", "operator": "Exists"}]}}
    kube.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "mine"}, "spec": spec})
    run("ray_service", definition=service, **admin)
    assert names(kube.list("poddisruptionbudgets")) == ["mine"]


@pytest.mark.slow
def test_with_the_shipped_cluster_role_it_moves_a_worker_and_repairs_beside_an_object_that_it_may_not_read(
    run, admin, server, kube, kubelet, tmp_path
):
    run("ray_cluster", definition=MANIFEST, **admin)
    run("ray_cluster", name="demo", pod_disruption_budget={"max_unavailable": 1})
    kube.kubectl("apply", f"--filename={PROJECT_ROOT}/examples/keeper-reads-nodes.yaml")
    binding = ["--clusterrole=rayops-keeper-nodes", f"--serviceaccount={kube.namespace}:rayops-keeper"]
    kube.kubectl("create", "clusterrolebinding", kube.namespace, *binding)
    kube.delete("services", "demo-head-svc")
    (old,), kubelet.start_pods = names(pods(kube, "workers")), False

    with running_keeper(server, kube, tmp_path):
        eventually(lambda: kube.get("services", "demo-head-svc"))
        kube.patch("nodes", "stand-in", {"spec": {"taints": [{"key": "retiring", "effect": "NoSchedule"}]}})
        try:
            (new,) = eventually(lambda: set(names(pods(kube, "workers"))) - {old})
            assert kube.get("pods", old)["metadata"].keys() & {"deletionTimestamp"} == set()
            kube.request(
                "POST", f"{kube.path('pods')}/{new}/binding", {"metadata": {"name": new}, "target": {"name": "other"}}
            )
            kubelet.start_pods = True
            eventually(lambda: names(pods(kube, "workers")) == [new] and stored(kube, "status").get("state") == "ready")
        finally:
            kube.patch("nodes", "stand-in", {"spec": {"taints": None}})
