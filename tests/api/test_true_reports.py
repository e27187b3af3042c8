"""What a run says is true, and a preview shows what a reviewer needs."""

import pytest

from tests.support.clusters import condition, names, pods, uids, with_container, with_group
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import edited, example_service

pytestmark = pytest.mark.usefixtures("kubelet")


def document(kind, name="mine", **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def test_false_is_applied_when_it_is_added_and_when_it_has_been_removed(run, kube):
    run("ray_cluster", definition=[document("ServiceAccount"), ray_cluster()])
    definition = [document("ServiceAccount", automountServiceAccountToken=False), ray_cluster()]
    for _ in range(2):
        assert run("ray_cluster", definition=definition)["changed"]
        assert kube.get("serviceaccounts", "mine")["automountServiceAccountToken"] is False
        assert not run("ray_cluster", definition=definition)["changed"]
        kube.patch("serviceaccounts", "mine", {"automountServiceAccountToken": None})


def test_an_empty_value_that_the_server_drops_is_sent_once(run):
    run("ray_cluster", definition=ray_cluster())
    manifest = with_group(ray_cluster(), "headgroup", headService={"spec": {"externalIPs": [], "loadBalancerIP": ""}})
    assert [run("ray_cluster", definition=manifest)["changed"] for _ in range(2)] == [True, False]


def test_the_diff_of_another_document_has_its_keys_and_of_a_secret_nothing_more(run):
    def file(batch, value):
        script = "".join(f"line {number}\n" for number in range(50)) + f"train {batch}\n"
        data = {"batch": batch, "script": script, "long": "x" * 300 + batch}
        return [document("ConfigMap", data=data), document("Secret", stringData={"db": value}), ray_cluster()]

    run("ray_cluster", definition=file("32", "one"))
    lines = run("ray_cluster", definition=file("64", "two"), check=True, diff=True)["diff"]["prepared"].splitlines()

    assert {'~ data.batch: "32" -> "64"', "    -train 32", "    +train 64", "~ data.db: (hidden)"} <= set(lines)
    assert any(line.startswith("~ data.long") and 'x32" -> ' in line and line.endswith('x64"') for line in lines)
    assert not any("line 1" in line for line in lines)


def test_a_preview_says_what_runs_and_what_would_become_of_it(run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", name="train", cluster="demo", entrypoint="true", wait=False)
    (worker,), job = names(pods(kube, "workers")), ray.job().id
    ray.put_work(worker, name="fit")

    scale = run("ray_worker_group", cluster="demo", replicas=0, check=True, diff=True)
    assert [action["verb"] for action in scale["actions"] if action["kind"] == "Pod"] == ["drain", "delete"]
    assert scale["warnings"] == [
        f"A real run drains {worker} (task fit) and waits for that work to end; at drain_timeout it fails.",
        f"Running now: job {job}. That goes on with no worker, so new tasks may wait for one.",
    ]
    restart = {"definition": with_container(ray_cluster(), "headgroup", image="next"), "allow_head_restart": True}
    for options in ({"name": "demo", "state": "absent"}, restart):
        preview = run("ray_cluster", check=True, **options)
        assert preview["warnings"] == [f"Running now, and ended with the head: job {job}."]
    ray.job().finish()
    teardown = run("ray_cluster", name="demo", state="absent", check=True)
    assert teardown["warnings"] == ["Running now, and ended with the head: task fit."]


@pytest.mark.parametrize(("work", "words", "ready"), [("task", "1 draining", 0), ("actor", "1 yet to be removed", 1)])
def test_after_a_drain_has_timed_out_the_status_says_so(run, playbook, kube, ray, work, words, ready):
    run("ray_cluster", definition=ray_cluster())
    ray.put_work(names(pods(kube, "workers"))[0], work)
    run.failing("ray_worker_group", cluster="demo", replicas=0, drain_timeout=1)

    said = condition(run("ray_cluster_status", name="demo")["cluster"]["status"], "Ready")
    assert (said["reason"], said["message"]) == ("WorkersLeaving", words)
    if work == "task":
        assert f"{ready} of 0 workers ready, {words}, generation" in playbook("raycluster_status").output


@pytest.mark.extended
def test_an_upgrade_of_a_service_says_nothing_of_its_keeper(run, kube, ray, account):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    options = {"keeper": True, "kubeconfig": account("admin").kubeconfig}
    run("ray_service", definition=[code, service], **options)
    changed = edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    keeper = uids(kube.list("deployments"))

    for check in (True, False):
        result = run("ray_service", definition=changed, check=check, diff=True, **options)
        assert "rayops-keeper" not in result["diff"]["prepared"] + str(result["actions"])
    assert uids(kube.list("deployments")) == keeper


def test_a_refusal_comes_with_advice_that_fits_its_cause(run, kube, account):
    quota = document("ResourceQuota", spec={"hard": {"pods": "9"}})
    assert "create resourcequotas, which the built-in edit role does not give" in refusal(run, quota)
    volume = document("PersistentVolume", spec={})
    assert "which takes a ClusterRole" in refusal(run, volume)
    assert "edit role normally gives" in refusal(run, document("ConfigMap"), kubeconfig=account("view").kubeconfig)
    kube.create(document("ConfigMap", immutable=True, data={"a": "1"}))
    assert "give the object a new name" in refusal(run, document("ConfigMap", data={"a": "2"}))


def test_a_namespace_that_is_being_deleted_is_named_as_the_cause(run, server, kube):
    name = f"{kube.namespace}-gone"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}, "spec": {"finalizers": ["a/b"]}})
    kube.delete("namespaces", name)
    assert "The namespace is being deleted" in refusal(run, namespace=name, kubeconfig=server.kubeconfig)


def refusal(run, *others, **options):
    return run.failing("ray_cluster", definition=[*others, ray_cluster()], **options)["msg"]


def test_a_failure_is_cut_between_words(run, ray):
    ray.on_submit = lambda job: job.fail("alphabet " * 100 + "\n")
    message = run.failing("ray_job", definition=ray_job(rayClusterSpec=ray_cluster()["spec"]))["msg"]
    (line,) = (line for line in message.splitlines() if "alphabet" in line)
    assert set(line.split()) == {"alphabet", "..."}
