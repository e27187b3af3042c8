"""Jobs that share a cluster share no files."""

import shutil
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.cron_jobs import miss_a_tick
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.stand_in_ray.jobs import Job
from tests.support.waiting import eventually

ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}


@pytest.fixture(autouse=True)
def _cluster(run, ray):
    run("ray_cluster", definition=ray_cluster(groups={}))
    ray.on_submit = Job.execute


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.sh").write_text('[ -z "$1" ] || echo "$1" > best.pt')
    archive = shutil.make_archive(tmp_path / "code", "zip", tmp_path / "code")
    return {
        "folder": {"working_dir": str(tmp_path / "code")},
        "zip": {"working_dir": archive},
        "URL": {"runtime_env": {"working_dir": f"file://{archive}?signature=hunter2"}},
        "image": {"runtime_env": {"working_dir": str(tmp_path / "code")}},
    }


@pytest.mark.parametrize("source", ["folder", "zip", "URL", "image"])
def test_a_job_that_wrote_nothing_gets_no_other_jobs_file(run, audit, sources, tmp_path, source):
    options = {"cluster": "demo", "artifacts": ["*.pt"], **sources[source]}
    run("ray_job", name="a", entrypoint="sh train.sh of-a", artifacts_dest=str(tmp_path / "a"), **options)
    time.sleep(0.1)
    other = run.failing("ray_job", name="b", entrypoint="sh train.sh", artifacts_dest=str(tmp_path / "b"), **options)
    assert ((tmp_path / "a/best.pt").read_text(), (tmp_path / "b").exists()) == ("of-a\n", False)
    assert "no file of its own" in other["msg"]
    assert [request.uri for request in audit.requests() if "hunter2" in request.uri] == []


def test_two_jobs_do_not_write_the_same_artifacts_in_the_image_at_once(run, ray, sources):
    ray.on_submit = lambda job: None
    options = {"cluster": "demo", "entrypoint": "true", "artifacts": ["*.pt"], "wait": False, **sources["image"]}
    run("ray_job", name="a", **options)
    assert f"job {ray.job().id} would write the same artifacts" in run.failing("ray_job", name="b", **options)["msg"]
    assert len(ray.submissions) == 1
    ray.job().finish()
    run("ray_job", name="b", **options)
    assert len(ray.submissions) == 2


@pytest.mark.parametrize("source", ["folder", "URL"])
def test_a_rerun_starts_with_none_of_the_last_ones_files(run, sources, source):
    options = {"name": "a", "cluster": "demo", "entrypoint": "ls; sh train.sh x", "rerun": True, **sources[source]}
    assert [run("ray_job", **options)["logs"] for _ in range(2)] == ["train.sh\n"] * 2


def test_each_tick_has_a_folder_of_its_own(run, server, kube, ray, account, sources, tmp_path):
    manifest, admin = ray_cron_job("@yearly", "ls; sh train.sh x", **ON_DEMO), account("admin").kubeconfig
    run("ray_cron_job", definition=manifest, concurrency="allow", wait=False, kubeconfig=admin, **sources["folder"])
    with running_keeper(server, kube, tmp_path):
        for number in (1, 2):
            miss_a_tick(kube, 9 - number)
            assert ray.job(number).log == "train.sh\n"


@pytest.mark.parametrize("source", ["folder", "URL"])
def test_the_next_job_removes_the_folders_that_no_task_can_ask_for(run, ray, sources, source):
    def folder_of(name, **options):
        return Path(
            run("ray_job", name=name, cluster="demo", entrypoint="pwd", **sources[source], **options)["logs"][:-1]
        )

    kept, removed, replaced = map(folder_of, ("kept", "removed", "replaced"))
    run("ray_job", name="removed", state="absent")
    last = folder_of("replaced", rerun=True)
    assert [folder.exists() for folder in (kept, removed, replaced, last)] == [True, False, False, True]


def test_a_folder_goes_also_where_the_next_attempt_takes_its_jobs_id(run, sources):
    job = {"definition": ray_job("pwd", jobId="fixed", **ON_DEMO), "rerun": True, **sources["folder"]}
    folders = [Path(run("ray_job", **job)["logs"][:-1]) for _ in range(2)]
    assert [folder.exists() for folder in folders] == [False, True]


@pytest.mark.slow
def test_the_keeper_removes_the_folders_of_ticks_beyond_the_history(run, server, kube, ray, account, sources, tmp_path):
    manifest, admin = ray_cron_job("@yearly", "pwd", **ON_DEMO), account("admin").kubeconfig
    run("ray_cron_job", definition=manifest, history_limit=1, wait=False, kubeconfig=admin, **sources["folder"])

    def finished():
        return [job["status"].get("jobDeploymentStatus") for job in run("ray_job_info")["jobs"]]

    with running_keeper(server, kube, tmp_path):
        for number in (1, 2, 3):
            miss_a_tick(kube, 9 - number)
            ray.job(number)
            eventually(lambda: finished() == ["Complete"])
    assert [Path(job.log[:-1]).exists() for job in ray.submissions] == [False, True, True]


def test_files_come_back_from_a_url_on_a_cluster_of_the_jobs_own(run, sources, tmp_path):
    manifest = ray_job("sh train.sh mine", rayClusterSpec=ray_cluster(groups={})["spec"])
    run("ray_job", definition=manifest, artifacts=["*.pt"], artifacts_dest=str(tmp_path / "out"), **sources["URL"])
    assert (tmp_path / "out/best.pt").read_text() == "mine\n"


def test_a_destination_gets_this_jobs_files_or_the_task_fails(run, sources, tmp_path):
    job = {"name": "a", "cluster": "demo", "entrypoint": "sh train.sh new", "artifacts": ["*.pt"], **sources["folder"]}
    for name in ("second", "third"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "best.pt").write_text("last week's")
    for name in ("first", "second"):
        assert run("ray_job", artifacts_dest=str(tmp_path / name), **job)["artifacts"] == [f"{tmp_path}/{name}/best.pt"]
        assert (tmp_path / name / "best.pt").read_text() == "new\n"

    run("ray_cluster", name="demo", state="absent")
    assert not run("ray_job", artifacts_dest=str(tmp_path / "first"), **job)["changed"]
    assert "are gone" in run.failing("ray_job", artifacts_dest=str(tmp_path / "third"), **job)["msg"]


def test_what_ray_caches_by_name_gets_another_name_when_it_changes(run, ray, sources, tmp_path):
    wheel, sent = tmp_path / "code/mine-1.0-py3-none-any.whl", []
    runtime_env = {"py_modules": [wheel.name], "pip": ["-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/requirements.txt"]}
    for version in ("1", "2"):
        with zipfile.ZipFile(wheel, "w") as built:
            built.writestr("mine.py", version)
        run("ray_job", name="a", cluster="demo", entrypoint="true", runtime_env=runtime_env, **sources["folder"])
        sent.append(ray.submissions[-1].body["runtime_env"])
    assert [sent[0][key] != sent[1][key] for key in runtime_env] == [True, True]


def test_a_path_that_leaves_a_zip_file_finds_no_temporary_file(run, sources, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    (tmp_path / "temp/common.py").write_text("somebody else's")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    job = {"name": "a", "cluster": "demo", "entrypoint": "true", "runtime_env": {"py_modules": ["../common.py"]}}
    assert "there is no ../common.py" in run.failing("ray_job", **job, **sources["zip"])["msg"]


def test_a_damaged_zip_file_is_named(run, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "code.zip", "w") as zipped:
        zipped.writestr("train.py", "print(1)")
    archive.write_bytes(archive.read_bytes().replace(b"print", b"PRINT"))
    result = run.failing("ray_job", name="a", cluster="demo", entrypoint="true", working_dir=str(archive))
    assert f"{archive} is damaged" in result["msg"]
