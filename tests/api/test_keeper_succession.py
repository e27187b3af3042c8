"""A working keeper goes only once its successor runs. Kubernetes' own controllers roll its Deployment here."""

import pytest

from tests.support import pod_status
from tests.support.clusters import is_ready, uids
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def _deployments(server):
    with server.running_deployments():
        yield


@pytest.fixture
def admin(account, kubelet, ray):
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName") if image_of(pod) == "wrong" else None
    return {"kubeconfig": account("admin").kubeconfig, "wait_timeout": 30}


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def keepers(kube):
    found = kube.list("pods", "app.kubernetes.io/name=rayops-keeper")
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def working(kube):
    return uids(filter(is_ready, keepers(kube)))


def install(run, kube, admin):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    return eventually(lambda: working(kube))


def allow_no_more_pods(kube):
    hard = {"pods": str(len(kube.list("pods")))}
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": hard}})
    eventually(lambda: kube.get("resourcequotas", "full")["status"].get("used") == hard)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["removed", "edited"])
def test_it_stays_when_the_next_clusters_image_is_wrong(run, kube, admin, how):
    before, wrong = install(run, kube, admin), {"image": "wrong", "suspend": True}
    run("ray_cluster", definition=ray_cluster("second", **(wrong if how == "removed" else {})), keeper=True, **admin)
    if how == "removed":
        run("ray_cluster", name="demo", state="absent", **admin)
    else:
        run("ray_cluster", name="demo", state="suspended", **admin)
        run("ray_cluster", definition=ray_cluster(**wrong), **admin)
    (warning,) = run("ray_cluster", name="second", **admin)["warnings"]
    assert "wrong" in map(image_of, keepers(kube))
    assert ("The earlier keeper goes on" in warning, "keeper_image" in warning) == (True, True)
    assert working(kube) == before


def test_a_wrong_keeper_image_fails_its_task_and_a_right_one_takes_over(run, kube, admin):
    before = install(run, kube, admin)
    assert "The earlier keeper goes on" in run.failing("ray_keeper", image="wrong", **admin)["msg"]
    assert working(kube) == before
    assert run("ray_keeper", image="slim", **admin)["warnings"] == []
    assert [(image_of(pod), is_ready(pod)) for pod in keepers(kube)] == [("slim", True)]


def test_in_a_full_quota_it_makes_way_for_the_same_image(run, kube, admin):
    install(run, kube, admin)
    earlier = {"spec": {"template": {"metadata": {"annotations": {"rayops.k8s/code": "earlier"}}}}}
    kube.patch("deployments", "rayops-keeper", earlier)
    eventually(lambda: [pod["metadata"]["annotations"]["rayops.k8s/code"] for pod in keepers(kube)] == ["earlier"])
    before = eventually(lambda: len(kube.list("pods")) == 3 and working(kube))
    allow_no_more_pods(kube)
    assert run("ray_keeper", **admin)["warnings"] == []
    assert working(kube) not in ([], before)
    assert not run("ray_keeper", **admin)["changed"]


@pytest.mark.slow
def test_in_a_full_quota_it_stays_for_an_untried_image(run, kube, admin):
    before = install(run, kube, admin)
    allow_no_more_pods(kube)
    message = run.failing("ray_keeper", image="wrong", **admin)["msg"]
    assert ("exceeded quota" in message, "delete that Deployment" in message) == (True, True)
    assert working(kube) == before


def test_in_a_full_quota_one_that_does_not_work_makes_way(run, kube, admin):
    run.failing("ray_cluster", definition=ray_cluster(), keeper=True, keeper_image="wrong", **admin)
    allow_no_more_pods(kube)
    run("ray_keeper", image="slim", **admin)
    assert [(image_of(pod), is_ready(pod)) for pod in keepers(kube)] == [("slim", True)]


def test_autoscalers_are_sent_only_to_a_keeper_that_answers_them(run, kube, admin):
    """A Service leaves out the Pods that lack its named port."""

    def has_the_port(pod):
        return port["targetPort"] in [one["name"] for one in pod["spec"]["containers"][0]["ports"]]

    install(run, kube, admin)
    (earlier,) = keepers(kube)
    run("ray_cluster", definition=ray_cluster("second", enableInTreeAutoscaling=True), **admin)
    (port,), (successor,) = kube.get("services", "rayops-keeper-api")["spec"]["ports"], keepers(kube)
    assert (has_the_port(earlier), has_the_port(successor)) == (False, True)
    # That Secret goes with the last autoscaler, and this Pod has to be able to start until it has a successor.
    assert [volume["secret"].get("optional") for volume in successor["spec"]["volumes"] if "secret" in volume] == [True]
