"""The code that is stored for the keeper: who can read it, and that nothing loses it."""

import base64

import pytest

from tests.support.clusters import names, summary
from tests.support.cron_jobs import miss_a_tick
from tests.support.keeper import event_reasons, running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.release import run_released
from tests.support.waiting import eventually

ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}
FILES = {".env": "DATABASE=postgres://me:hunter2@db\n", "requirements.txt": "alpha==1\n"}


@pytest.fixture(autouse=True)
def _cluster(run, ray):
    run("ray_cluster", definition=ray_cluster(groups={}))


@pytest.fixture
def admin(account, namespace):
    return {"kubeconfig": account("admin").kubeconfig, "namespace": namespace, "wait": False}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code").mkdir()
    for name, content in FILES.items():
        (tmp_path / "code" / name).write_text(content)
    return tmp_path / "code"


def holders(kube, resource):
    """Those with the job's files in them, whatever their names."""
    return [
        obj["metadata"]["name"]
        for obj in kube.list(resource)
        if any(b".env" in base64.b64decode(value) for value in code_like(obj))
    ]


def code_like(obj):
    return [section["code"] for key in ("data", "binaryData") if "code" in (section := obj.get(key, {}))]


@pytest.mark.slow
def test_code_is_in_secrets_and_goes_with_its_owner(run, server, kube, ray, admin, folder, tmp_path):
    run("ray_job", definition=ray_job(backoffLimit=1, **ON_DEMO), working_dir=str(folder), keeper=True, **admin)
    run("ray_cron_job", definition=ray_cron_job("@yearly", **ON_DEMO), working_dir=str(folder), **admin)
    tick = miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert ray.job(2).files == FILES
        assert holders(kube, "configmaps") == []
        assert holders(kube, "secrets") == ["job-rayjob-code", f"{tick}-rayjob-code", "nightly-raycronjob-code"]
        ray.job(2).finish("logging in with hunter2\n")
        eventually(lambda: len(holders(kube, "secrets")) == 2)
    assert kube.get("configmaps", f"{tick}-rayjob")["data"]["logs"] == "logging in with ********\n"
    run("ray_job", name="job", state="stopped")
    run("ray_cron_job", name="nightly", state="absent")
    assert holders(kube, "secrets") == []


@pytest.mark.slow
def test_a_cron_job_keeps_its_code_through_runs_that_give_none(run, server, kube, ray, admin, folder, tmp_path):
    manifest = ray_cron_job("@yearly", runtimeEnvYAML="excludes: [x]", **ON_DEMO)
    run("ray_cron_job", definition=manifest, working_dir=str(folder), **admin)
    run("ray_cron_job", definition=manifest, state="suspended", **admin)
    assert holders(kube, "secrets") + holders(kube, "configmaps") == ["nightly-raycronjob-code"]
    assert not run("ray_cron_job", definition=manifest, **admin)["changed"]

    with_packages = ray_cron_job("@yearly", runtimeEnvYAML="pip: requirements.txt", **ON_DEMO)
    run("ray_cron_job", definition=with_packages, state="present", **admin)
    miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert (ray.job().files, ray.job().body["runtime_env"]["pip"]) == (FILES, ["alpha==1"])

    in_image = ray_cron_job("@yearly", runtimeEnvYAML="working_dir: /app", **ON_DEMO)
    run("ray_cron_job", definition=in_image, **admin)
    assert "nightly-raycronjob-code" not in holders(kube, "secrets")


def test_a_cron_job_finds_the_folder_in_its_runtime_environment(run, server, kube, ray, admin, folder, tmp_path):
    manifest = ray_cron_job("@yearly", runtimeEnvYAML="working_dir: ./code", **ON_DEMO)
    run("ray_cron_job", definition=manifest, search_path=[str(folder.parent)], **admin)
    miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert ray.job().files == FILES


@pytest.mark.slow
def test_a_cron_jobs_code_of_the_second_release_is_moved_once_the_keeper_may_read_it(
    second_release, run, server, kube, ray, admin, audit, folder, tmp_path
):
    options = {"definition": ray_cron_job("@yearly", **ON_DEMO), "working_dir": str(folder), "concurrency": "allow"}
    assert run_released(second_release, "ray_cron_job", **options, **admin)["changed"]

    # With only `edit`, the keeper gets today's program and keeps its Role.
    assert "admin role to move it to a Secret" in run("ray_cron_job", wait=False, **options)["warnings"][-1]
    mark = audit.mark()
    refusal = run.failing("ray_cron_job", wait=False, **options | {"working_dir": "examples/job"})["msg"]
    assert ("admin role" in refusal, audit.writes(since=mark)) == (True, [])
    tick = miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert ray.job().files == FILES

    preview = run("ray_cron_job", name="nightly", check=True, **admin)
    assert summary(run("ray_cron_job", name="nightly", **admin)) == summary(preview)
    assert holders(kube, "configmaps") == []
    assert holders(kube, "secrets") == [f"{tick}-rayjob-code", "nightly-raycronjob-code"]
    miss_a_tick(kube, 4)
    with running_keeper(server, kube, tmp_path):
        assert ray.job(2).files == FILES
    assert "UpkeepFailed" not in event_reasons(kube)


@pytest.mark.slow
@pytest.mark.parametrize(("role", "holder"), [("edit", "configmaps"), ("admin", "secrets")])
def test_a_job_of_the_second_release_is_retried_from_its_code(
    second_release, run, server, kube, ray, admin, editor, folder, tmp_path, role, holder
):
    options = {"definition": ray_job(backoffLimit=1, **ON_DEMO), "working_dir": str(folder), "keeper": True}
    run_released(second_release, "ray_job", **options, **admin)
    run("ray_job", **options, **admin | ({"kubeconfig": editor.kubeconfig} if role == "edit" else {}))
    assert holders(kube, "configmaps") + holders(kube, "secrets") == holders(kube, holder) == ["job-rayjob-code"]

    ray.job().fail()
    with running_keeper(server, kube, tmp_path):
        assert ray.job(2).files == FILES
        ray.job(2).finish()
        eventually(lambda: "job-rayjob-code" not in names(kube.list(holder)))


def test_a_cron_job_with_a_module_beside_its_folder_is_suspended_and_resumed_without_them(run, kube, admin, folder):
    (folder.parent / "beside.py").write_text("")
    manifest = ray_cron_job("@yearly", runtimeEnvYAML="py_modules: [../beside.py]", **ON_DEMO)
    run("ray_cron_job", definition=manifest, working_dir=str(folder), **admin)
    before = kube.get("secrets", "nightly-raycronjob-code")["data"]
    for state in ("suspended", "present"):
        assert run("ray_cron_job", definition=manifest, state=state, **admin)["changed"]
    assert kube.get("secrets", "nightly-raycronjob-code")["data"] == before


def test_a_cron_jobs_lost_code_is_stored_again_by_a_run_that_has_all_of_it(run, kube, admin, folder):
    manifest = ray_cron_job("@yearly", runtimeEnvYAML="pip: requirements.txt", **ON_DEMO)
    options = {"definition": manifest, "search_path": [str(folder)], **admin}
    run("ray_cron_job", **options)
    kube.delete("secrets", "nightly-raycronjob-code")
    run("ray_cron_job", **options)
    assert "nightly-raycronjob-code" in names(kube.list("secrets"))

    run("ray_cron_job", working_dir=str(folder), **options)
    kube.delete("secrets", "nightly-raycronjob-code")
    assert "with working_dir" in run.failing("ray_cron_job", **options)["msg"]
