import pytest

from tests.support.clusters import group_of, pods, uids, with_container, with_group
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually
from tests.support.webhook import sidecar_webhook

pytestmark = pytest.mark.usefixtures("kubelet")

BASE = ray_cluster(groups={"workers": 2})


def limit(kube, **hard):
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}})
    eventually(lambda: kube.get("resourcequotas", "team")["status"].get("used"))


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    ("manifest", "options", "words"),
    [
        (with_container(BASE, volumeMounts=[{"name": "none", "mountPath": "/x"}]), {}, 'Not found: "none"'),
        (with_group(BASE, replicas=9), {}, "limits cpu to 200m; 150m is used and this change needs 350m more"),
        (with_container(BASE, resources={"requests": {"cpu": "1"}}), {}, "ResourceQuota team"),
        (
            with_container(BASE, resources={"requests": {"cpu": "75m"}}),
            {"max_unavailable": 0, "max_surge": 1},
            "75m more",
        ),
    ],
)
def test_what_cannot_be_made_is_refused_before_anything_is_removed(run, kube, audit, check, manifest, options, words):
    run("ray_cluster", definition=BASE)
    limit(kube, cpu="200m")
    mark = audit.mark()
    assert words in run.failing("ray_cluster", check=check, definition=manifest, force=True, **options)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize("surge", [0, 1])
def test_a_rollout_in_a_full_quota_uses_the_room_that_it_frees(run, kube, surge):
    run("ray_cluster", definition=BASE)
    limit(kube, pods="3")
    old = uids(pods(kube, "workers"))
    run("ray_cluster", definition=with_container(BASE, image="next"), force=True, max_surge=surge)
    assert len(uids(pods(kube, "workers")) - old) == 2


def test_a_service_account_that_the_file_brings_is_allowed_for(run, kube):
    manifest = ray_cluster()
    manifest["spec"]["headGroupSpec"]["template"]["spec"]["serviceAccountName"] = "runner"
    assert 'serviceaccount "runner" not found' in run.failing("ray_cluster", definition=manifest, check=True)["msg"]
    documents = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}, manifest]
    assert run("ray_cluster", definition=documents, check=True)["changed"]
    run("ray_cluster", definition=documents)
    assert len(pods(kube)) == 2


def test_a_webhook_that_adds_a_sidecar_is_no_drift(run, kube, audit, tmp_path):
    with sidecar_webhook(kube, tmp_path):
        run("ray_cluster", definition=BASE)
        assert {pod["spec"]["containers"][0]["name"] for pod in pods(kube)} == {"mesh-proxy"}
        mark = audit.mark()
        assert not run("ray_cluster", definition=BASE)["changed"]
        assert audit.writes(since=mark) == []


def with_account(manifest, name):
    manifest = with_container(manifest)
    group_of(manifest)["template"]["spec"]["serviceAccountName"] = name
    return manifest


def test_a_missing_account_is_not_mistaken_for_the_secret_of_that_name(run):
    message = run.failing("ray_cluster", definition=with_account(BASE, "demo"), check=True)["msg"]
    assert 'serviceaccount "demo" not found' in message


def test_pods_are_tried_once_their_new_account_exists_and_before_any_is_removed(run, kube, audit):
    run("ray_cluster", definition=BASE)
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}
    broken = with_account(with_container(BASE, volumeMounts=[{"name": "none", "mountPath": "/x"}]), "runner")
    mark = audit.mark()
    assert 'Not found: "none"' in run.failing("ray_cluster", definition=[account, broken], force=True)["msg"]
    assert [write.resource for write in audit.writes(since=mark) if write.resource != "leases"] == ["serviceaccounts"]
