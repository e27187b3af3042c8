"""A record's credentials are in a Secret, and all that worked on the record goes on working."""

import json

import pytest

from tests.api.test_cron_jobs import miss_a_tick
from tests.api.test_logs import report
from tests.api.test_raycluster_record import another_crd, ray_crd  # noqa: F401
from tests.api.test_touched_state import disown, everything, orphans
from tests.support.bundles import files_in
from tests.support.clusters import names, pods, stored, uids, with_container, with_group
from tests.support.credentials import readable_by
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_cron_job, ray_job
from tests.support.release import run_released
from tests.support.services import edited, example_service
from tests.support.waiting import eventually

OLD, NEW, SECRET = "correct-horse-battery", "staple-of-the-day", "demo-raycluster-withheld"
ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}

pytestmark = pytest.mark.usefixtures("ray")


def with_password(password, manifest=None):
    return with_container(manifest or ray_cluster(), env=[{"name": "DB_PASSWORD", "value": password}])


def passwords(kube):
    variables = [one for pod in pods(kube, "workers") for one in pod["spec"]["containers"][0]["env"]]
    return [variable["value"] for variable in variables if variable["name"] == "DB_PASSWORD"]


def lose_the_worker(kube):
    kube.delete("pods", names(pods(kube, "workers"))[0], grace=0)


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "wait": False}


@pytest.fixture
def viewer(account):
    return account("view")


@pytest.fixture
def showing(viewer, server, kube):
    """What `view` reads a text in, other than Pods."""
    return lambda text: sorted(
        name
        for name, held in readable_by(viewer, server, kube).items()
        if text in held and not name.startswith("pods/")
    )


@pytest.fixture
def released(second_release, admin, namespace):
    def call(module, release=second_release, **arguments):
        result = run_released(release, module, **{**admin, "namespace": namespace, **arguments})
        assert not result.get("failed"), result.get("msg")
        return result

    return call


def test_a_password_that_was_taken_out_is_in_no_revision_and_comes_back_in_a_rollback(
    run, kube, viewer, showing, audit
):
    run("ray_cluster", definition=with_password(OLD))
    mark = audit.mark()
    assert (run("ray_cluster", definition=with_password(OLD))["changed"], audit.writes(since=mark)) == (False, [])
    run("ray_cluster", definition=ray_cluster(), change_cause="no password")

    assert (showing(OLD), kube.get("secrets", SECRET), stored(kube, "format")) == ([], None, 1)
    history = run("ray_cluster_info", kubeconfig=viewer.kubeconfig)["clusters"][0]["history"]
    assert [entry["cause"] for entry in history] == ["", "no password"]
    run("ray_cluster", name="demo", revision="previous")
    assert (passwords(kube), showing(OLD)) == ([OLD], [])
    run("ray_cluster", name="demo", state="absent")
    eventually(lambda: everything(kube) == [])


def test_the_history_quotes_no_value_that_may_be_a_password_under_another_name(run, showing):
    for value in (OLD, NEW):
        run("ray_cluster", definition=with_container(ray_cluster(), env=[{"name": "SETTING_1", "value": value}]))
    run("ray_cluster", definition=with_container(ray_cluster(), image="ray:next"))

    changes = [line for entry in run("ray_cluster_info")["clusters"][0]["history"] for line in entry["changes"]]
    assert showing(OLD) == showing(NEW) == []
    assert [line.rpartition("].")[2] for line in changes] == [
        "value: (hidden)",
        "env: (hidden)",
        'image: "rayproject/ray:test" -> "ray:next"',
    ]


def test_a_manifest_with_no_credential_asks_for_no_such_secret(run, audit):
    run("ray_cluster", definition=ray_cluster())
    run("ray_cluster_info")
    assert [request for request in audit.requests() if "withheld" in request.uri] == []


@pytest.mark.parametrize("record", ["configmap", "custom_resource"])
def test_view_sees_what_an_editor_does_and_no_hash_that_no_pod_has(run, kube, viewer, showing, request, record):
    def outdated():
        seen = [run("ray_cluster_info", **who)["clusters"] for who in ({}, {"kubeconfig": viewer.kubeconfig})]
        for (cluster,) in seen:
            cluster["status"].pop("lastUpdateTime")
            for condition in cluster["status"]["conditions"]:
                del condition["lastTransitionTime"]
        assert seen[0] == seen[1]
        return seen[1][0]["status"]["outdatedPods"]

    if record == "custom_resource":
        request.getfixturevalue("ray_crd")()
        eventually(lambda: not run("ray_cluster_info", kubeconfig=viewer.kubeconfig).get("warnings"))
    waits = ray_cluster(upgradeStrategy={"type": "None"})
    run("ray_cluster", definition=with_password(OLD, waits), record=record)
    assert outdated() == 0
    changed = run("ray_cluster", definition=with_password(NEW, waits))["cluster"]
    assert (outdated(), changed["metadata"]["generation"], showing(NEW)) == (1, 2, [])
    lose_the_worker(kube)
    run("ray_cluster", name="demo")
    assert (outdated(), passwords(kube)) == (0, [NEW])
    exported = kube.get("rayclusters", "demo") if record == "custom_resource" else stored(kube, "manifest")
    assert not run("ray_cluster", definition=exported)["changed"]
    assert "has a placeholder" in run.failing("ray_cluster", definition=exported, name="copy")["msg"]

    revision = pods(kube, "workers")[0]["metadata"]["labels"]["rayops.k8s/revision"]
    run("ray_cluster", name="demo", state="suspended")
    assert showing(NEW) == showing(revision) == []
    run("ray_cluster", name="demo", state="absent")


def test_a_run_that_is_killed_at_any_write_leaves_one_whole_spec(run, kube, proxy, through):
    run("ray_cluster", definition=with_password("password-0"), state="suspended")
    for killed_at in (1, 2, 3, 4):
        writes = []

        def choose(call, writes=writes, killed_at=killed_at):
            if (
                call.method != "GET"
                and "dryRun" not in call.path
                and ("secrets" in call.path or "configmaps" in call.path)
            ):
                writes.append(call)
            return "swallowed" if len(writes) >= killed_at else None

        proxy.choose = choose
        before = stored(kube, "generation")
        process = ModuleProcess("ray_cluster", definition=with_password(f"password-{killed_at}"), **through)
        eventually(lambda writes=writes, killed_at=killed_at: len(writes) >= killed_at)
        process.kill()
        is_stored = stored(kube, "generation") > before
        run("ray_cluster", name="demo", state="present")
        # The revision, the new credential, the record, and the old credential's removal.
        assert (is_stored, passwords(kube)) == ((True, ["password-4"]) if killed_at == 4 else (False, ["password-0"]))
        run("ray_cluster", name="demo", state="suspended")
    run("ray_cluster", definition=with_password(NEW))
    assert len(kube.get("secrets", SECRET)["data"]) == 1


def test_after_a_restore_the_secret_gets_its_owner_back_and_a_lost_one_comes_back_from_the_manifest(run, kube):
    run("ray_cluster", definition=with_password(OLD))
    before = uids(pods(kube))
    disown(kube)
    run("ray_cluster", name="demo")
    assert orphans(kube) == ["demo-raycluster"]

    kube.delete("secrets", SECRET)
    assert f"Secret {SECRET} cannot be read" in run.failing("ray_worker_group", cluster="demo", replicas=2)["msg"]
    run("ray_cluster", definition=with_password(OLD))
    assert uids(pods(kube)) == before
    run("ray_worker_group", cluster="demo", replicas=2)
    assert passwords(kube) == [OLD, OLD]


def test_a_job_whose_secret_is_lost_does_not_run_again_and_can_be_removed(run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    job = ray_job(f"train --token {OLD}", **ON_DEMO)
    ray.on_submit = lambda submitted: submitted.finish("done\n")
    run("ray_job", definition=job)
    assert json.loads(kube.get("configmaps", "job-rayjob")["data"]["state"])["identity"].startswith("withheld-")
    kube.delete("secrets", "job-rayjob-withheld")
    assert "state: absent" in run.failing("ray_job", definition=job)["msg"]
    run("ray_job", name="job", state="absent")
    assert (len(ray.submissions), kube.get("configmaps", "job-rayjob")) == (1, None)


@pytest.mark.parametrize("module", ["ray_job", "ray_cron_job"])
def test_the_digest_of_code_is_withheld_only_if_the_code_has_a_credential(run, kube, admin, tmp_path, module):
    run("ray_cluster", definition=ray_cluster())
    manifest = ray_job(**ON_DEMO) if module == "ray_job" else ray_cron_job(**ON_DEMO)
    record = f"{manifest['metadata']['name']}-{manifest['kind'].lower()}"
    options = {"definition": manifest, "working_dir": str(tmp_path), **admin}
    options |= {"allow_restart": True} if module == "ray_job" else {}
    for line, is_withheld in ((f"DB_PASSWORD={OLD}", True), ("DB_HOST=example", False)):
        (tmp_path / ".env").write_text(f"{line}\n")
        run(module, **options)
        state = json.loads(kube.get("configmaps", record)["data"]["state"])
        assert (state["package"].startswith("withheld-"), run(module, **options)["changed"]) == (is_withheld, False)


def test_a_log_bundle_hides_the_credentials_of_the_clusters_jobs(run, kube, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", definition=ray_job(f"train --token {OLD}", **ON_DEMO), wait=False)
    report(kube, "said", pods(kube)[0], f"saw {OLD}")
    assert "saw ********" in files_in(run("ray_cluster_logs", name="demo", dest=str(tmp_path)))["demo/events.json"]


def test_a_secret_of_the_users_with_that_name_is_left_alone(run, kube):
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": {"a": "b"}})
    assert f"Secret {SECRET} was not made by" in run.failing("ray_cluster", definition=with_password(OLD))["msg"]
    assert (list(kube.get("secrets", SECRET)["data"]), everything(kube)) == (["a"], [])


def test_the_keeper_makes_pods_with_the_password_and_none_without_it(run, server, kube, admin, tmp_path):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    run("ray_cluster", definition=with_password(OLD), wait_timeout=20)
    with running_keeper(server, kube, tmp_path):
        lose_the_worker(kube)
        assert eventually(lambda: passwords(kube)) == [OLD]

    rules = kube.get("roles", "demo-keeper-rights")["rules"]
    kube.patch("roles", "demo-keeper-rights", {"rules": [one for one in rules if one.get("resourceNames") != [SECRET]]})
    lose_the_worker(kube)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: [event for event in kube.list("events") if SECRET in event["message"]])
    assert pods(kube, "workers") == []


@pytest.mark.slow
def test_a_keeper_under_an_account_of_the_users_gets_no_record_that_it_cannot_read(run, kube, account, showing):
    named = account("view").user.rpartition(":")[2]
    options = {"keeper": True, "keeper_service_account": named, "wait": False}
    empty = with_group(with_password(OLD), replicas=0)
    message = run.failing("ray_cluster", definition=empty, **options)["msg"]
    assert (f"Give ServiceAccount {named} the rights get on Secret {SECRET}" in message, everything(kube)) == (True, [])

    options["keeper_service_account"] = account("edit").user.rpartition(":")[2]
    run("ray_cluster", definition=empty, **options)
    assert showing(OLD) == []


def test_what_the_last_release_stored_is_moved_with_no_restart_and_no_new_run(released, run, kube, ray, showing, audit):
    job = ray_job(f"train --token {OLD}", **ON_DEMO)
    released("ray_cluster", definition=with_password(OLD))
    released("ray_cluster", definition=with_password(NEW), wait=True)
    released("ray_job", definition=job)
    assert len(showing(OLD)) == 2
    before, history = uids(pods(kube)), run("ray_cluster_info")["clusters"][0]["history"]

    assert run("ray_cluster", name="demo", check=True)["changed"]
    assert len(showing(OLD)) == 2
    run("ray_cluster", name="demo")
    run("ray_job", definition=job, wait=False)

    assert (showing(OLD), showing(NEW), uids(pods(kube)), len(ray.submissions)) == ([], [], before, 1)
    assert (run("ray_cluster_info")["clusters"][0]["history"], len(history)) == (history, 2)
    mark = audit.mark()
    assert (run("ray_cluster", name="demo")["changed"], audit.writes(since=mark)) == (False, [])
    with pytest.raises(AssertionError, match="has format 2, from a newer release"):
        released("ray_cluster", name="demo")
    run("ray_cluster", name="demo", revision=1)
    assert passwords(kube) == [OLD]


def test_a_task_that_does_not_update_the_keeper_leaves_it_a_record_that_it_can_read(released, run, kube, admin):
    def formats():
        return [kube.get("configmaps", f"{name}-raycluster")["data"]["format"] for name in ("demo", "other")]

    for name in ("demo", "other"):
        released("ray_cluster", definition=with_password(OLD, ray_cluster(name)), keeper=True)

    run("ray_worker_group", cluster="demo", replicas=2, **admin)
    assert formats() == ["1", "1"]
    # This replaces the keeper, and leaves the other cluster's Role as it is.
    run("ray_cluster", name="demo", **admin)
    run("ray_head_service", cluster="other", kubeconfig=admin["kubeconfig"])
    assert formats() == ["2", "1"]


@pytest.mark.slow
def test_what_the_first_release_stored_is_moved(released, release, run, kube, ray, showing):
    code, service = example_service()
    service = edited(service, {"serveConfigV2.applications.0.args": {"api_key": OLD}})
    released("ray_service", release, definition=[code, service], wait=True)
    released("ray_cluster", release, definition=with_password(NEW), state="suspended")
    before = uids(kube.list("pods"))

    run("ray_service", name="greeter")
    run("ray_cluster", name="demo")

    assert (showing(OLD), showing(NEW), uids(kube.list("pods")), len(ray.serve_configs)) == ([], [], before, 1)


@pytest.mark.slow
def test_an_upgrade_with_edit_costs_the_keeper_nothing(released, run, server, kube, ray, admin, showing, tmp_path):
    cluster, cron = with_password(NEW), ray_cron_job("@yearly", f"train --token {OLD}", **ON_DEMO)
    released("ray_cluster", definition=cluster, keeper=True)
    released("ray_cron_job", definition=cron)

    assert "credential" not in str(run("ray_cluster", definition=cluster, wait=False).get("warnings"))
    assert "admin role" in run("ray_cron_job", definition=cron, wait=False)["warnings"][-1]
    another = ray_cron_job("@yearly", "train --token one-more-token", **ON_DEMO)
    assert "has a new credential" in run.failing("ray_cron_job", definition=another, wait=False)["msg"]
    lose_the_worker(kube)
    miss_a_tick(kube, 9)
    with running_keeper(server, kube, tmp_path):
        assert (eventually(lambda: passwords(kube)), ray.job().body["entrypoint"]) == ([NEW], f"train --token {OLD}")
        ray.job().finish("done\n")
        eventually(lambda: run("ray_job_info")["jobs"][0]["status"].get("succeeded") and showing("done\\n"))

    run("ray_cluster", name="demo", **admin)
    run("ray_cron_job", name="nightly", **admin)
    assert showing(OLD) == showing(NEW) == showing("one-more-token") == []
    miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert ray.job(2).body["entrypoint"] == f"train --token {OLD}"
    assert showing(OLD) == []


@pytest.mark.slow
def test_the_last_releases_keeper_keeps_the_cluster_of_its_jobs_and_makes_no_pod_from_a_placeholder(
    released, run, server, kube, ray, admin, showing, tmp_path
):
    released("ray_cluster", definition=with_password(OLD))
    released("ray_cron_job", definition=ray_cron_job("@yearly", **ON_DEMO))
    with running_keeper(server, kube, tmp_path):
        run("ray_cluster", name="demo")
        miss_a_tick(kube, 5)
        assert ray.job().cluster == "demo"

        run("ray_cluster", name="demo", keeper=True, **admin)
        assert showing(OLD) == []
        lose_the_worker(kube)
        eventually(lambda: [event for event in kube.list("events") if "has format 2" in event["message"]])
    assert pods(kube, "workers") == []


@pytest.mark.slow
@pytest.mark.parametrize("record", ["configmap", "custom_resource"])
def test_a_handback_gives_kuberay_the_real_values_and_leaves_no_secret(run, server, kube, ray_crd, record):  # noqa: F811
    kube.create(another_crd())
    eventually(lambda: "rayclusters" in server.kubectl("api-resources"))
    manifest, everywhere = with_password(NEW), {"kubeconfig": server.kubeconfig, "namespace": kube.namespace}
    manifest["metadata"]["annotations"] = {"api-key": OLD}
    run("ray_cluster", definition=with_password(OLD), record=record, **everywhere)
    run("ray_cluster", definition=manifest, **everywhere)

    run("ray_cluster", name="demo", state="released", wait=False, **everywhere)

    theirs = json.dumps(kube.get("rayclusters", "demo"))
    assert (OLD in theirs, NEW in theirs, "withheld" in theirs) == (True, True, False)
    eventually(lambda: names(kube.list("secrets")) == ["demo"])
