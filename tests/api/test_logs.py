"""The bundle where no node answers, so that every log is missing. Real logs are in tests/e2e."""

import json
import stat
from pathlib import Path

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.ray_log_folder import safe_name
from tests.support.bundles import files_in, token_of
from tests.support.clusters import names, pods, with_container
from tests.support.manifests import ray_cluster

PASSWORD = "plum-tree-42"


@pytest.fixture
def cluster(run, kubelet):
    run("ray_cluster", definition=with_container(ray_cluster(), env=[{"name": "DB_PASSWORD", "value": PASSWORD}]))


def report(kube, name, pod, message, uid=None):
    involved = {"namespace": kube.namespace, "name": pod["metadata"]["name"], "uid": uid or pod["metadata"]["uid"]}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}}
    kube.create({**event, "involvedObject": involved, "message": message})


@pytest.mark.usefixtures("cluster")
def test_it_holds_what_can_be_had_and_lists_the_rest(run, kube, audit, tmp_path):
    head = pods(kube, "headgroup")[0]
    report(kube, "own", head, f"saw {token_of(kube)} and {PASSWORD}")
    report(kube, "namesake", head, "of an earlier Pod", uid="earlier")
    mark = audit.mark()

    result = run("ray_cluster_logs", name="demo", dest=str(tmp_path / "new"))

    files = files_in(result)
    assert result["changed"]
    assert list((tmp_path / "new").iterdir()) == [Path(result["path"])]
    assert stat.S_IMODE(Path(result["path"]).stat().st_mode) == 0o600
    assert json.loads(files["demo/cluster.json"])["status"]["readyWorkerReplicas"] == 1
    assert [event["message"] for event in json.loads(files["demo/events.json"])] == ["saw ******** and ********"]
    assert all(f"demo/pods/{name}/pod.json" in files for name in names(pods(kube)))
    assert PASSWORD not in "".join(files.values())
    assert files["demo/not-collected.txt"].splitlines() == result["not_collected"]
    missing = {gap.partition(":")[0] for gap in result["not_collected"]}
    assert {f"pods/{names([head])[0]}/{part}" for part in ("ray", "ray-head.log")} <= missing
    assert audit.writes(since=mark) == []


@pytest.mark.usefixtures("cluster")
def test_a_viewer_gets_a_bundle_without_the_token_and_a_warning(run, kube, account, tmp_path):
    report(kube, "own", pods(kube)[0], f"saw {token_of(kube)}")
    result = run("ray_cluster_logs", name="demo", dest=str(tmp_path), kubeconfig=account("view").kubeconfig)
    assert "saw ********" in files_in(result)["demo/events.json"]
    assert "could not be read" in result["warnings"][0]


@pytest.mark.usefixtures("cluster")
def test_a_damaged_record_leaves_the_pods_to_collect(run, kube, tmp_path):
    kube.patch("configmaps", "demo-raycluster", {"data": {"manifest": "{"}})
    result = run("ray_cluster_logs", name="demo", dest=str(tmp_path))
    assert "it is damaged" in result["not_collected"][0]
    assert sum(name.endswith("pod.json") for name in files_in(result)) == 2


@pytest.mark.usefixtures("cluster")
def test_a_named_file_is_replaced_but_not_in_check_mode(run, tmp_path):
    dest = tmp_path / "logs.tar.gz"
    dest.write_text("earlier")
    assert run("ray_cluster_logs", check=True, name="demo", dest=str(dest))["path"] == str(dest)
    assert dest.read_text() == "earlier"
    assert "demo/cluster.json" in files_in(run("ray_cluster_logs", name="demo", dest=str(dest)))
    assert list(tmp_path.iterdir()) == [dest]
    assert "Cannot write" in run.failing("ray_cluster_logs", name="demo", dest=str(dest / "below"))["msg"]


def test_an_unknown_cluster_writes_nothing(run, tmp_path):
    assert "There is no RayCluster demo" in run.failing("ray_cluster_logs", name="demo", dest=str(tmp_path))["msg"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "safe"),
    [("serve/a.log", "serve/a.log"), ("../../a", "a"), ("/etc/a", "etc/a"), ("C:\\a\n", "C__a_"), ("..", "unnamed")],
)
def test_a_name_from_a_pod_stays_below_its_folder(name, safe):
    assert safe_name(name) == safe
