"""Releases of a service against a real API server: what is refused, what is written, and with which rights."""

import json
import os

import pytest

from tests.support.clusters import summary
from tests.support.keeper import running_keeper
from tests.support.services import cluster_names, edited, example_service, selected_cluster, stored_service
from tests.support.waiting import eventually

CODE, SERVICE = example_service(rayClusterDeletionDelaySeconds=0)
GREETING = "serveConfigV2.applications.0.deployments.0.user_config.greeting"
NEXT = edited(SERVICE, {GREETING: "Howdy"})
PAUSE = {"steps": [50], "interval": 0, "pause": True}


def with_code(text):
    return [{**CODE, "data": {"greeter.py": text}}, SERVICE]


def stored_code(kube):
    return kube.get("configmaps", "greeter-code")["data"]


def selected_pods(kube):
    selector = kube.get("services", "greeter-serve-svc")["spec"]["selector"]
    return [pod["metadata"]["name"] for pod in kube.list("pods", ",".join(map("=".join, selector.items())))]


def uploaded(ray, kube):
    """The files of the package that the serving head's config names."""
    head = ray.head(selected_cluster(kube))
    return head.jobs.package(head.serve.config["applications"][0]["runtime_env"]["working_dir"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"canary": {"steps": [0, 50]}}, "canary.steps has 0, with which no upgrade could end"),
        ({"canary": '{"max_surge": "0%"}'}, "canary.max_surge has 0%"),
        ({"analysis": {"max_error_increase": 5}}, "Give a share from 0 to 1"),
        ({"smoke_test": {"path": "/../../secrets"}}, "smoke_test.path is not a path"),
        ({"canary": {}, "patches": [{"spec": {"upgradeStrategy": {"type": "None"}}}]}, "canary needs a new cluster"),
        ({"working_dir": "/no/such/folder"}, "is not a folder or a zip file"),
    ],
)
def test_a_bad_option_is_refused_before_any_write(run, audit, options, said):
    assert said in run.failing("ray_service", definition=SERVICE, **options)["msg"]
    assert audit.writes() == []


def test_a_canary_is_previewed_paused_aborted_and_promoted_with_the_edit_role(run, playbook, ray, kube, audit):
    run("ray_service", definition=SERVICE)
    old, where = selected_cluster(kube), {"rayservice_name": "greeter", "rayservice_namespace": kube.namespace}
    foreseen = run("ray_service", definition=NEXT, canary=PAUSE, check=True, diff=True)
    assert "Step to 50% of the traffic, with the old cluster at 100%" in foreseen["diff"]["prepared"]
    assert "At its peak the upgrade takes 4 Pods" in foreseen["diff"]["prepared"]

    paused = run("ray_service", definition=NEXT, canary=PAUSE)

    assert (summary(paused), paused["release"]["state"], paused["warnings"]) == (summary(foreseen), "paused", [])
    status = paused["service"]["status"]
    assert [status[f"{side}ServiceStatus"]["trafficRoutedPercent"] for side in ("active", "pending")] == [50, 50]
    assert (len(selected_pods(kube)), len(ray.head(old).limited_proxies())) == (4, 2)
    mark = audit.mark()
    assert not run("ray_service", name="greeter")["changed"]
    assert [write for write in audit.writes(since=mark) if write.subresource != "exec"] == []

    assert playbook("abort_rayservice", **where).changed
    assert (cluster_names(kube), selected_cluster(kube), ray.head(old).limited_proxies()) == ({old}, old, set())

    run("ray_service", definition=NEXT, canary=PAUSE)
    assert playbook("promote_rayservice", **where).changed
    assert cluster_names(kube) == {selected_cluster(kube), selected_cluster(kube, "greeter-head-svc")} != {old}


def test_a_smoke_test_is_sent_as_given_with_no_token_and_its_credential_stays_hidden(run, ray, kube, account):
    run("ray_service", definition=SERVICE)
    requests = []

    def application(_head, method, url, headers, body):
        requests.append((method, url, json.loads(body), [name for name in headers if "authorization" in name.lower()]))
        return 401, f"Not for {body.decode()}"

    ray.application = application
    test = {"path": "/say?to=all of you", "body": {"api_key": "open-sesame-123"}}
    message = run.failing("ray_service", definition=NEXT, smoke_test=test)["msg"]

    assert requests == [("POST", "/say?to=all%20of%20you", test["body"], [])] * 3
    assert "with status 401, not 2xx: Not for" in message
    assert "open-sesame" not in message + json.dumps(kube.list("configmaps"))
    assert run("ray_service", definition=NEXT, smoke_test={**test, "status": 401})["release"]["state"] == "succeeded"


@pytest.mark.extended
def test_changed_code_gets_a_new_cluster_and_going_back_restores_it(run, ray, kube):
    run("ray_service", definition=with_code("one"))
    first = selected_cluster(kube)
    never = [{"spec": {"upgradeStrategy": {"type": "None"}}}]
    assert "runs older code than" in run.failing("ray_service", definition=with_code("two"), patches=never)["msg"]

    ray.fail_serve("SyntaxError")
    run.failing("ray_service", definition=with_code("two"))
    ray.release_serve()
    assert (stored_code(kube), cluster_names(kube)) == ({"greeter.py": "one"}, {first})

    foreseen = run("ray_service", definition=with_code("three"), check=True)
    assert summary(run("ray_service", definition=with_code("three"))) == summary(foreseen)
    assert selected_cluster(kube) != first
    assert not run("ray_service", definition=with_code("three"))["changed"]

    third = selected_cluster(kube)
    run("ray_service", name="greeter", revision="previous")
    assert (stored_code(kube), third in cluster_names(kube)) == ({"greeter.py": "one"}, False)
    history = run("ray_service_info", name="greeter")["services"][0]["history"]
    assert [entry["outcome"] for entry in history] == ["succeeded", "failed", "succeeded", "succeeded"]


@pytest.mark.extended
def test_a_folder_is_stored_for_a_rollback_and_for_the_keepers_next_head(run, server, ray, kube, account, tmp_path):
    (folder := tmp_path / "code").mkdir()
    (folder / ".env").write_text("DB_PASSWORD=open-sesame-123\n")
    (folder / "weights.bin").write_bytes(os.urandom(1_500_000))
    options = {"definition": SERVICE, "working_dir": str(folder), "keeper": True, "wait": False}
    options["kubeconfig"] = account("admin").kubeconfig
    run("ray_service", **options)
    first = uploaded(ray, kube)
    assert len(first) > 1_500_000
    assert not run("ray_service", **options)["changed"]

    (folder / "greeter.py").write_text("two")
    assert summary(run("ray_service", **options))["create", "Secret", "", "missing"] == 2
    assert uploaded(ray, kube) != first
    run("ray_service", name="greeter", revision="previous", wait=False, kubeconfig=options["kubeconfig"])

    with running_keeper(server, kube, tmp_path):
        sent = len(ray.serve_configs)
        kube.delete("pods", ray.head(selected_cluster(kube)).pod)
        eventually(lambda: ray.serve_configs[sent:])
        assert uploaded(ray, kube) == first

    (folder / "weights.bin").write_bytes(os.urandom(10_000_001))
    assert "a service stores 10,000,000" in run.failing("ray_service", **options)["msg"]


@pytest.mark.extended
def test_the_keeper_drains_a_worker_and_ends_the_steps(run, server, ray, kube, account, tmp_path):
    two = {"rayClusterConfig.workerGroupSpecs.0.replicas": 2}
    options = {"keeper": True, "wait": False, "kubeconfig": account("admin").kubeconfig}
    run("ray_service", definition=edited(SERVICE, two), **options)
    old = selected_cluster(kube)
    run("ray_service", definition=edited(NEXT, two), canary={"steps": [50], "interval": 0, "max_surge": 50}, **options)

    with running_keeper(server, kube, tmp_path):
        eventually(lambda: old not in cluster_names(kube), timeout=120)

    assert [drain.pod.startswith(old) for drain in ray.drains if drain.accepted] == [True]
    assert "trial" not in stored_service(kube, "state")
