"""New versions of a service on real Ray, under a steady load with new and kept-alive connections."""

import json
import re
import time

import pytest

from tests.sandbox.image import OLDER_RAY
from tests.support.clusters import names, pods
from tests.support.load import CODE, Load, versioned_service
from tests.support.services import cluster_names, edited, selected_cluster, stored_service
from tests.support.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.timeout(2400)]

#: With two workers, the old cluster shrinks once, after the second step.
QUARTERS = {"steps": [25, 50, 75], "max_surge": 50, "interval": 12}
BRIEFLY = {"seconds": 12}


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "keeper": True}


def routed(kube):
    """The share that the new cluster has been seen to have."""
    return stored_service(kube, "state").get("trial", {}).get("routed")


def is_at_rest(kube):
    state = stored_service(kube, "state")
    return not {"trial", "pending", "retired", "limited"} & state.keys()


def limit_pods(kube, count):
    spec = {"hard": {"pods": str(count)}}
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": spec})
    eventually(lambda: kube.get("resourcequotas", "tight").get("status", {}).get("used"))


def test_an_upgrade_in_steps_loses_nothing_and_a_bad_canary_little(run, server, kube):
    options = {"maxSurgePercent": 25, "stepSizePercent": 25, "intervalSeconds": 12, "gatewayClassName": "istio"}
    strategy = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}

    def version(name, **more):
        return versioned_service(server.image, name, workers=4, upgradeStrategy=strategy, **more)

    run("ray_service", definition=version("one"))
    load = Load(kube, server.image)
    # The client, the old head and workers, the surge and one head.
    limit_pods(kube, 1 + 5 + 1 + 1)

    result = run("ray_service", definition=version("two", pods="two"))

    print(*result["notes"], sep="\n")
    load.await_only("two")
    assert (load.failed(), result["warnings"]) == ([], [])
    assert [step["traffic"] for step in result["release"]["steps"]] == [25, 50, 75, 100]
    for is_kept_alive in (False, True):
        versions = [answer.text for answer in load.answers() if answer.is_kept_alive == is_kept_alive]
        assert versions[versions.index("two") :].count("one") > 100
    assert len(pods(kube, "workers", selected_cluster(kube))) == 4

    began = time.time()
    run.failing("ray_service", definition=version("three", pods="two", fails=1), canary={"steps": [10]})

    load.await_only("two")
    first, *_, last = failed = load.failed(began)
    meanwhile = [answer for answer in load.answers(first.time) if answer.time < first.time + 30]
    print(f"canary: {len(failed)} of {len(meanwhile)} requests in 30 s failed, over {last.time - first.time:.0f} s")
    assert ({answer.status for answer in failed}, last.time - first.time < 30) == ({500}, True)
    assert len(failed) < len(meanwhile) / 5


@pytest.mark.parametrize("by", ["run", "keeper"])
def test_a_version_that_answers_500_is_withdrawn(run, server, kube, admin, version, by):
    options = admin if by == "keeper" else {}

    def definition(name, **more):
        code, service = versioned_service(server.image_for(version), name, **more)
        if version == OLDER_RAY:
            del service["spec"]["rayClusterConfig"]["authOptions"]
        return [code, edited(service, {"rayClusterConfig.rayVersion": version})]

    run("ray_service", definition=definition("good"), **options)
    load, cluster = Load(kube, server.image), selected_cluster(kube)
    for way, pods_ in (("in place", ""), ("new cluster", "new")):
        began, bad = time.time(), definition("bad", fails=1, pods=pods_)
        if by == "keeper":
            run("ray_service", definition=bad, wait=False, **options)
            eventually(lambda: is_at_rest(kube), timeout=240)
            eventually(lambda: load.answers()[-1].text == "good")
        else:
            assert (
                f"What serves now is revision 1 on RayCluster {cluster}"
                in run.failing("ray_service", definition=bad)["msg"]
            )

        load.await_only("good")
        first, *_, last = failed = load.failed(began)
        print(f"{way}, by the {by}: withdrawn {last.time - first.time:.1f} s after its first answer")
        assert {(answer.status, answer.text) for answer in failed} == {(500, "bad")}
        assert (last.time - first.time < 30, cluster_names(kube)) == (True, {cluster})


def test_no_traffic_is_told_from_no_counters(run, server, version):
    """With a token, Ray 2.52 exports none of Serve's metrics."""
    for name in ("one", "two"):
        code, service = versioned_service(server.image_for(version), name)
        definition = [code, edited(service, {"rayClusterConfig.rayVersion": version})]
        result = run("ray_service", definition=definition, analysis=BRIEFLY)
    is_warned = any("exports none of Serve's metrics" in warning for warning in result["warnings"])
    expected = ("unreadable", True) if version == OLDER_RAY else ("no traffic", False)
    assert (result["release"]["analysis"], is_warned) == expected


def test_with_a_smoke_test_no_request_fails_and_changed_code_is_rolled_out(run, server, kube):
    code, service = versioned_service(server.image, "one")
    run("ray_service", definition=[code, service])
    load = Load(kube, server.image)

    def with_code(old, new):
        return [{**code, "data": {"greeter.py": CODE.replace(old, new)}}, service]

    message = run.failing("ray_service", definition=with_code("if fails else 200", ""), smoke_test={"path": "/?a=b c"})[
        "msg"
    ]
    assert "answered GET / with status 500, not 2xx: one" in message
    assert kube.get("configmaps", "greeter-code")["data"] == code["data"]

    edited_code = with_code('os.environ["VERSION"]', '"edited"')
    run("ray_service", definition=edited_code, smoke_test={"body": {"text": "hello"}, "status": 200}, analysis=BRIEFLY)

    load.await_only("edited")
    assert load.failed() == []


def test_ten_deploys_of_an_application_that_fails_a_twentieth_are_kept(run, server, kube):
    run("ray_service", definition=versioned_service(server.image, "0", fails=0.05, pods="0"))
    load = Load(kube, server.image)
    for number in range(1, 11):
        definition = versioned_service(server.image, str(number), fails=0.05, pods=str(number // 5))
        result = run("ray_service", definition=definition)
        print(result["release"]["steps"], result["warnings"])
        assert (result["release"]["analysis"], load.answers()[-1].text) == ("passed", str(number))
    assert {answer.status for answer in load.failed()} == {500}


@pytest.fixture
def upgrade(run, playbook, server, kube, tmp_path):
    """Starts the playbook of an upgrade from "one" to "two" under a quota, and returns it once it is at a share."""
    run("ray_service", definition=versioned_service(server.image, "one", workers=2))
    limit_pods(kube, 1 + 3 + 1 + 1)
    (src := tmp_path / "two.json").write_text(json.dumps(versioned_service(server.image, "two", workers=2)))
    variables = {"rayservice_canary": QUARTERS, "rayservice_analysis": BRIEFLY, "rayservice_namespace": kube.namespace}

    def start(share):
        running = playbook.start("deploy_rayservice", check_rc=False, rayservice_src=src, **variables)
        eventually(lambda: routed(kube) == share or not running.running, timeout=600)
        assert running.running, running.output
        return running

    return start


@pytest.mark.parametrize("share", [25, 50, 75, 100])
def test_an_abort_at_each_step_loses_no_request(run, server, kube, upgrade, share):
    load, cluster = Load(kube, server.image), selected_cluster(kube)
    deploy = upgrade(share)
    time.sleep(3)

    run("ray_service", name="greeter", state="aborted")

    output = deploy.wait().output
    assert "The release was aborted" in output
    assert max(map(int, re.findall(r"has (\d+)% of the traffic", output))) == share
    load.await_only("one")
    assert "two" in {answer.text for answer in load.answers()}
    assert (load.failed(), cluster_names(kube), len(pods(kube, "workers", cluster))) == ([], {cluster}, 2)


def test_a_playbook_that_is_killed_at_each_step_loses_no_request(run, server, kube, upgrade, admin):
    """It is run again after each. After the second, the keeper first drains the old worker."""
    load = Load(kube, server.image)
    upgrade(25).kill()
    time.sleep(20)
    upgrade(50).kill()
    kube.patch("resourcequotas", "tight", {"spec": {"hard": {"pods": "7"}}})
    run("ray_service", name="greeter", wait=False, **admin)
    eventually(lambda: stored_service(kube, "status")["pendingServiceStatus"]["targetCapacity"] == 100, timeout=400)
    upgrade(75).kill()
    upgrade(100).kill()

    eventually(lambda: is_at_rest(kube), timeout=400)
    load.await_only("two")
    assert (load.failed(), len(pods(kube, "workers", selected_cluster(kube)))) == ([], 2)


def test_uploaded_code_is_replaced_restored_and_sent_to_a_new_head(run, server, kube, admin, tmp_path):
    code, service = versioned_service(server.image, "unused")
    definition = [code, edited(service, {"serveConfigV2.applications.0.import_path": "uploaded:app"})]

    def deploy(runner, text):
        (tmp_path / "uploaded.py").write_text(text)
        return runner("ray_service", definition=definition, working_dir=str(tmp_path), analysis=BRIEFLY, **admin)

    first = CODE.replace('os.environ["VERSION"]', '"first"')
    deploy(run, first)
    assert not deploy(run, first)["changed"]
    load = Load(kube, server.image)
    deploy(run, first.replace("first", "second"))
    load.await_only("second")
    assert "no_such_module" in deploy(run.failing, "import no_such_module")["msg"]
    load.await_only("second")
    assert load.failed() == []

    kube.delete("pods", names(pods(kube, "headgroup", selected_cluster(kube)))[0])

    eventually(load.failed)
    lost = time.time()
    eventually(lambda: any(answer.text == "second" for answer in load.answers(lost + 10)), timeout=240)
