"""A job's log is its own, arrives whole, and costs what is new in it."""

import os
import threading
import time

import pytest

from tests.support import memory_kill
from tests.support.clusters import with_container
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually

JOB = {"name": "job", "cluster": "demo", "entrypoint": "true"}
PASSWORD = "Tr0ub4dor-and-more"
MEGABYTE = "".join(f"{number:07} {'x' * 991}\n" for number in range(1000))


@pytest.fixture(autouse=True)
def _cluster(run, ray):
    cluster = with_container(ray_cluster(groups={}), "headgroup", env=[{"name": "DB_PASSWORD", "value": PASSWORD}])
    run("ray_cluster", definition=cluster)


def test_following_costs_what_is_new(run, ray):
    def print_on():
        job = ray.job()
        job.log = MEGABYTE * 5 + "the password is " + PASSWORD[:9]
        for text in (PASSWORD[9:] + "\n", "last\n"):
            time.sleep(0.8)
            job.log += text
        job.finish()

    threading.Thread(target=print_on).start()
    assert run("ray_job", **JOB)["logs"].endswith("x\nthe password is ********\nlast\n")
    assert ray.bytes_sent < 1_000_000


@pytest.mark.parametrize("log", [MEGABYTE * 5, "\r50%" * 1_000_000], ids=["lines", "one line"])
def test_the_info_module_and_the_keeper_read_only_the_end(run, server, kube, ray, account, tmp_path, log):
    run("ray_job", wait=False, keeper=True, kubeconfig=account("admin").kubeconfig, **JOB)
    ray.job().log = log + "so far\n"
    assert run("ray_job_info", name="job")["logs"].endswith(log[-1000:] + "so far\n")
    ray.job().finish("last\n")
    with running_keeper(server, kube, tmp_path):
        stored = eventually(lambda: kube.get("configmaps", "job-rayjob")["data"].get("logs"))
    assert (stored.endswith("so far\nlast\n"), 200_000 < len(stored) <= 2**18) == (True, True)
    assert ray.bytes_sent < 1_500_000


@pytest.mark.parametrize("dropped", [None, "proxy", "agent"])
def test_the_whole_log_is_saved_whatever_it_holds(run, ray, tmp_path, dropped):
    # The password lies across the end of the first piece that is read.
    log = (MEGABYTE * 5)[: 4 * 2**20 - 9] + f" {PASSWORD} \udcff\0\r\u00e9 no end of line"
    ray.dropped, ray.on_submit = {dropped}, lambda job: job.finish(log)
    result = run("ray_job", log_dest=str(tmp_path / "log"), **JOB)
    assert (tmp_path / "log").read_bytes() == log.replace(PASSWORD, "********").encode(errors="surrogateescape")
    assert result["logs"].endswith("******** \ufffd\\x00\r\u00e9 no end of line")


@pytest.mark.parametrize("hours", [-1, 1], ids=["earlier", "later"])
def test_another_jobs_log_does_not_pass_for_this_one(run, ray, tmp_path, hours):
    ray.on_submit = lambda job: job.finish(MEGABYTE + "mine\n")
    (other := tmp_path / "other").write_text(MEGABYTE + "another job's\n")
    os.utime(other, (time.time() + hours * 3600,) * 2)
    run("ray_job", log_dest=str(tmp_path / "log"), **JOB)
    run("ray_cluster", name="demo", state="absent")

    assert run("ray_job", name="job", log_dest=str(tmp_path / "log"))["warnings"] == []
    assert "only the stored end" in run("ray_job", name="job", log_dest=str(other))["warnings"][0]
    assert ((tmp_path / "log").read_text(), other.read_text()[-7:]) == (MEGABYTE + "mine\n", "x\nmine\n")


def test_a_job_with_a_fixed_id_does_not_get_the_log_of_the_last_one(run, ray):
    ray.on_submit = lambda job: job.finish(f"run {len(ray.submissions)}\n")
    manifest = ray_job(clusterSelector={"ray.io/cluster": "demo"}, jobId="fixed")
    assert [run("ray_job", definition=manifest, rerun=True)["logs"] for _ in range(2)] == ["run 0\n", "run 1\n"]


@pytest.mark.parametrize(
    ("report", "victim"),
    [(memory_kill.OLDER, "the job"), (memory_kill.NEWER, "one of the job's tasks")],
    ids=["job", "task"],
)
def test_a_kill_for_memory_is_the_message(run, ray, report, victim):
    def kill(job):
        job.log = "grew\n"
        return job.kill(f"Unexpected error: {report}") if victim == "the job" else job.fail(memory_kill.raised(report))

    ray.on_submit = kill
    message = run.failing("ray_job", **JOB)["msg"]
    assert f"Ray killed {victim}" in message
    assert "running low on memory, with 1.85 of 2.15 GB in use. The largest process had 1.07 GB: ray::hog." in message
    assert (message.count("low on memory"), message.count("\n")) == (1, 1)


def test_the_playbook_prints_the_statistics_of_such_a_kill_once(playbook, ray):
    ray.on_submit = lambda job: job.fail(memory_kill.raised(memory_kill.NEWER))
    output = playbook("run_rayjob", check_rc=False, **{f"rayjob_{key}": value for key, value in JOB.items()}).output
    assert "job | ray.exceptions.OutOfMemoryError: 1 worker(s) were killed" in output
    assert output.count("Top 10 memory users") == 1


def test_an_error_is_shown_however_much_was_printed_after_it(run, ray):
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7\n'
    ray.on_submit = lambda job: job.fail(traceback + "shutting down\n" * 50 + "bye\n")
    lines = run.failing("ray_job", **JOB)["msg"].splitlines()
    assert ("  KeyError: 7" in lines, lines[-2], len(lines) < 15) == (True, "  bye", True)


def test_a_metrics_name_in_a_file_of_settings_is_no_credential(run, ray, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/config.yaml").write_text("metric_key: val_loss\napi_key: opensesame\nwandb_key: f00dfeed\n")
    (tmp_path / "code/data.json").write_text('{"text_key": "sentence", "secret_key": "letmein"}')
    ray.on_submit = lambda job: job.finish("val_loss sentence opensesame f00dfeed letmein\n")
    logs = run("ray_job", working_dir=str(tmp_path / "code"), **JOB)["logs"]
    assert logs == "val_loss sentence ******** ******** ********\n"
