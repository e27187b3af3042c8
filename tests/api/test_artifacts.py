"""A job's files come back before any cleanup. The stand-in's Pods share this machine's files."""

import pytest

from tests.support.clusters import summary
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "app/model").mkdir(parents=True)
    (tmp_path / "app/model/weights.bin").write_bytes(bytes(range(256)) * 1000)
    (tmp_path / "app/notes.txt").write_text("not asked for")
    (tmp_path / "elsewhere").write_text("not the job's")
    (tmp_path / "app/model/link").symlink_to(tmp_path / "elsewhere")
    in_image = f"working_dir: {tmp_path}/app"
    return ray_job(rayClusterSpec=ray_cluster()["spec"], shutdownAfterJobFinishes=True, runtimeEnvYAML=in_image)


def test_they_come_back_from_a_job_that_fails(run, kube, ray, manifest, tmp_path):
    ray.on_submit = lambda job: job.fail()
    options = {"definition": manifest, "artifacts": ["model", "*.csv"], "artifacts_dest": str(tmp_path / "new/out")}
    preview = run("ray_job", check=True, **options)

    result = run.failing("ray_job", **options)

    assert result["artifacts"] == [str(tmp_path / "new/out/model/weights.bin")]
    assert (tmp_path / "new/out/model/weights.bin").read_bytes() == bytes(range(256)) * 1000
    assert "artifacts: no file of RayJob job matches *.csv." in result["warnings"]
    assert (summary(result), kube.list("pods")) == (summary(preview), [])
    assert not run.failing("ray_job", **options)["changed"]


def test_a_mistyped_pattern_loses_nothing(run, kube, ray, manifest, tmp_path):
    ray.on_submit = lambda job: job.finish()
    options = {"definition": manifest, "artifacts_dest": str(tmp_path / "out")}
    assert "Nothing was cleaned up" in run.failing("ray_job", artifacts=["modle/*"], **options)["msg"]
    assert len(run("ray_job", artifacts=["model/*"], **options)["artifacts"]) == 1
    assert (len(ray.submissions), kube.list("pods")) == (1, [])


@pytest.mark.slow
def test_the_keeper_leaves_the_cleanup_until_they_are_fetched(run, server, kube, ray, account, manifest, tmp_path):
    options = {"keeper": True, "wait": False, "kubeconfig": account("admin").kubeconfig}
    assert run("ray_job", definition=manifest, artifacts=["**/*.bin"], **options)["cleanup"]["by"] == "next run"
    with running_keeper(server, kube, tmp_path) as keeper:
        ray.job().finish()
        eventually(lambda: "Complete" in kube.get("configmaps", "job-rayjob")["data"]["status"])
        passes = keeper.metric("passes_total{job")
        eventually(lambda: keeper.metric("passes_total{job") > passes + 1)
    assert len(run("ray_job", name="job", artifacts_dest=str(tmp_path / "out"))["artifacts"]) == 1
    assert kube.list("pods") == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"artifacts": ["../x"], "artifacts_dest": "out"}, "not under the job's working folder"),
        ({"artifacts": ["/etc/x"], "artifacts_dest": "out"}, "not under the job's working folder"),
        ({"artifacts": ["x"]}, "needs artifacts_dest"),
        ({"artifacts": ["x"], "artifacts_dest": f"{__file__}/out"}, "cannot be written"),
        ({"artifacts": ["x"], "artifacts_dest": "examples/job", "working_dir": "examples/job"}, "is the working_dir"),
    ],
)
def test_what_cannot_work_is_refused_before_any_write(run, audit, manifest, options, words):
    assert words in run.failing("ray_job", definition=manifest, **options)["msg"]
    assert audit.writes() == []
