"""On real Ray, a job's files, log and outcome are its own."""

import zipfile

import pytest

from tests.sandbox.image import OLDER_RAY, RAY_VERSION
from tests.support.clusters import names, with_container
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually

VERSIONS = [RAY_VERSION, OLDER_RAY]
# Each writes, and then waits until the other has.
TRAIN = 'echo "$1" > best.pt; touch "/tmp/$2-$1"; until [ -e "/tmp/$2-a" -a -e "/tmp/$2-b" ]; do sleep 0.2; done'


def deploy(run, server, version, **head):
    cluster = ray_cluster(image=server.image_for(version), groups={}, rayVersion=version)
    run("ray_cluster", definition=with_container(cluster, "headgroup", **head))


def each_gets_its_own(run, tmp_path, source, **code):
    options = {"cluster": "demo", "artifacts": ["*.pt"], **code}
    jobs = {name: {"name": f"{source}-{name}", "entrypoint": f"sh train.sh {name} {source}"} for name in "ab"}
    for job in jobs.values():
        run("ray_job", wait=False, **job, **options)
    for name, job in jobs.items():
        run("ray_job", artifacts_dest=str(tmp_path / source / name), wait_timeout=120, **job, **options)
        assert (tmp_path / source / name / "best.pt").read_text() == f"{name}\n"


def zip_in_head(kube):
    (head,) = names(kube.list("pods", "ray.io/node-type=head"))
    make = "import sys, zipfile; zipfile.ZipFile('/tmp/code.zip', 'w').writestr('code/train.sh', sys.argv[1])"
    kube.exec(head, "python", "-c", make, TRAIN)
    return {"working_dir": "file:///tmp/code.zip"}


@pytest.mark.parametrize("version", VERSIONS)
def test_two_jobs_with_the_same_code_at_once_each_get_their_own_files(run, server, kube, tmp_path, version):
    deploy(run, server, version)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.sh").write_text(TRAIN)
    each_gets_its_own(run, tmp_path, "folder", working_dir=str(tmp_path / "code"))
    each_gets_its_own(run, tmp_path, "url", runtime_env=zip_in_head(kube))


@pytest.mark.extended
@pytest.mark.parametrize("version", VERSIONS)
def test_files_and_log_come_back_from_a_worker_of_the_jobs_own_cluster(run, server, kube, tmp_path, version):
    make = "import zipfile; zipfile.ZipFile('/tmp/code.zip', 'w').writestr('code/greeting', 'hello')"
    hook = {"postStart": {"exec": {"command": ["python", "-c", make]}}}
    cluster = ray_cluster(image=server.image_for(version), rayVersion=version, authOptions={"mode": "token"})
    manifest = ray_job(
        r"cp greeting best.pt; seq 100000; printf '\377'; hostname",
        rayClusterSpec=with_container(cluster, lifecycle=hook)["spec"],
        runtimeEnvYAML="working_dir: file:///tmp/code.zip",
        entrypointNumCpus=1,
        shutdownAfterJobFinishes=True,
    )
    outputs = {"artifacts": ["*.pt"], "artifacts_dest": str(tmp_path / "out"), "log_dest": str(tmp_path / "log")}
    assert "-workers-worker-" in run("ray_job", definition=manifest, **outputs)["logs"][-100:]
    assert ((tmp_path / "out/best.pt").read_text(), kube.list("pods")) == ("hello", [])
    assert "".join(f"{number}\n" for number in range(1, 100001)).encode() + b"\xff" in (tmp_path / "log").read_bytes()
    assert not run("ray_job", definition=manifest, **outputs)["changed"]


@pytest.mark.extended
@pytest.mark.parametrize("version", VERSIONS)
def test_a_rebuilt_wheel_runs_and_a_job_that_cannot_start_or_go_on_says_why(run, server, tmp_path, version):
    threshold = [{"name": "RAY_memory_usage_threshold", "value": "0.8"}]
    deploy(run, server, version, resources={"requests": {"cpu": "50m"}, "limits": {"memory": "2500Mi"}}, env=threshold)
    wheel = tmp_path / "mine-1.0-py3-none-any.whl"
    for build in ("first", "second"):
        with zipfile.ZipFile(wheel, "w") as built:
            built.writestr("mine.py", f"print('the {build} build')")
            built.writestr("mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
            built.writestr("mine-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            built.writestr("mine-1.0.dist-info/RECORD", "")
        job = {"name": "wheel", "cluster": "demo", "runtime_env": {"py_modules": [str(wheel)]}}
        assert f"the {build} build" in run("ray_job", entrypoint="python -c 'import mine'", **job)["logs"]

    too_big = ray_job(clusterSelector={"ray.io/cluster": "demo"}, entrypointNumGpus=4, preRunningDeadlineSeconds=5)
    result = run.failing("ray_job", definition=too_big, wait_timeout=60)
    # A warning would say that Ray still lists it as pending.
    assert ("free resources (entrypointNumGpus: 4)" in result["msg"], result["warnings"]) == (True, [])

    hog = "import time; x = [(b'x' * 30_000_000, time.sleep(0.2)) for _ in range(200)]"
    message = run.failing("ray_job", name="hog", cluster="demo", entrypoint=f'python -c "{hog}"')["msg"]
    assert "Ray killed the job because its node was running low on memory, with " in message
    assert "The largest process had" in message


WRITE_ON_A_WORKER = """
import os, sys, ray
ray.get(ray.remote(lambda: open("checkpoint", "w").close()).remote())
if sys.argv[1:]:
    class Server:
        pass
    ray.remote(Server).options(name="server", lifetime="detached").remote()
"""


@pytest.mark.extended
@pytest.mark.parametrize("version", VERSIONS)
def test_old_folders_go_from_every_node_unless_an_actor_uses_them(run, server, kube, tmp_path, version):
    cluster = ray_cluster(image=server.image_for(version), rayVersion=version, authOptions={"mode": "token"})
    cluster["spec"]["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    run("ray_cluster", definition=cluster)
    (tmp_path / "job.py").write_text(WRITE_ON_A_WORKER)
    folders = []
    for argument in ("", "detached", ""):
        entrypoint = f"python job.py {argument} && basename $PWD"
        logs = run("ray_job", name="a", cluster="demo", entrypoint=entrypoint, working_dir=str(tmp_path))["logs"]
        folders.append(logs.split()[-1])

    eventually(lambda: run("ray_cluster_info", name="demo", usage=True)["clusters"][0]["usage"]["running_jobs"] == 0)
    for pod in names(kube.list("pods")):
        there = kube.exec(pod, "ls", "/tmp/ray/session_latest/runtime_resources/working_dir_files").split()
        assert [folder in there for folder in folders] == [False, True, True], pod
