"""The part of the contract with Ray that is about jobs."""

import io
import json
import os
import tempfile
import zipfile
from functools import partial
from urllib.parse import urlsplit

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob.cause import Evidence, cause_of
from ansible_collections.rayops.k8s.plugins.module_utils._ray.artifacts import Driver, fetch_artifacts
from ansible_collections.rayops.k8s.plugins.module_utils._ray.folder_removal import remove_folders
from ansible_collections.rayops.k8s.plugins.module_utils._ray.job_log import LogFile
from ansible_collections.rayops.k8s.plugins.module_utils._ray.jobs import Jobs, SubmissionRefused
from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import read_usage
from tests.support.waiting import eventually

SUCCEEDS = """cat greeting.txt && echo 'single $WHO' && echo "double $WHO" | tr a-z A-Z\ncd /usr/share && pwd"""
FAILS, GOES_ON = "echo the cause; exit 7", "sleep 600"


def act_out(job):
    """What the stand-in does with each of the contract's jobs."""
    if job.body["entrypoint"] != GOES_ON and job.status == "RUNNING":
        job.execute()


def check_jobs(client, dashboard):
    usage = partial(read_usage, client, dashboard.head, 8265)
    jobs, package = Jobs(dashboard), io.BytesIO()
    with zipfile.ZipFile(package, "w") as zipped:
        zipped.writestr("greeting.txt", "hello\n")

    def outcome(job_id):
        report = eventually(lambda: (report := jobs.get(job_id))["end_time"] and report)
        assert report["start_time"] <= report["end_time"]
        return report["status"], report["driver_exit_code"], report["metadata"]

    assert jobs.get("good") is None
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 404
    jobs.upload("_ray_pkg_0.zip", package.getvalue())
    runtime_env = {"working_dir": "gcs://_ray_pkg_0.zip", "env_vars": {"WHO": "ray"}}
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 200
    good = {"entrypoint": SUCCEEDS, "submission_id": "good", "runtime_env": runtime_env, "metadata": {"a": "b"}}
    for body in (good, {"entrypoint": FAILS, "submission_id": "bad"}, {"entrypoint": GOES_ON, "submission_id": "a b"}):
        jobs.submit(body)
    jobs.submit({"entrypoint": r"printf 'not text\n\377\r'; exit 1", "submission_id": "binary"})
    jobs.submit({"entrypoint": "true", "submission_id": "too big", "entrypoint_num_gpus": 1})
    jobs.stop("too big")

    again = dashboard.request("POST", "/api/jobs/", json.dumps(good).encode())
    assert (again.status, "already exists" in again.text) == (500, True)
    for wrong in ({"unknown": 1}, {"metadata": {"a": 1}}):
        with pytest.raises(SubmissionRefused):
            jobs.submit({"entrypoint": "true", **wrong})

    assert outcome("good") == ("SUCCEEDED", 0, {"a": "b"})
    assert {"hello", "single $WHO", "DOUBLE RAY", "/usr/share"} <= set(_log(dashboard, "good").decode().splitlines())
    assert outcome("bad") == ("FAILED", 7, None)
    assert "failed with exit code 7, last available logs" in jobs.get("bad")["message"]
    assert b"the cause" in _log(dashboard, "bad").splitlines()
    assert outcome("binary")[0] == "FAILED"
    assert cause_of(jobs.get("binary"), "", Evidence()).message.startswith("Job entrypoint command failed")
    _check_log(dashboard, "binary", b"not text\n\xff\r")

    assert (jobs.get("too big")["status"], jobs.get("too big")["driver_node_id"]) == ("PENDING", None)
    jobs.end_pending("too big", "helper")
    assert (outcome("too big")[0], jobs.get("too big")["driver_node_id"]) == ("FAILED", None)
    assert outcome("helper")[0] == "SUCCEEDED"

    eventually(lambda: jobs.get("a b")["status"] == "RUNNING")
    assert dashboard.request("DELETE", "/api/jobs/a%20b").status == 500
    assert (usage()["running_jobs"], usage()["idle_seconds"]) == (1, None)
    jobs.stop("a b")
    assert outcome("a b") == ("STOPPED", None, None)
    idle = eventually(lambda: (now := usage())["idle_seconds"] is not None and now)
    assert (idle["running_jobs"], idle["cpus"], idle["gpus"]) == (0, {"used": 0, "total": 1}, {"used": 0, "total": 0})
    first_log = _log(dashboard, "good")
    assert dashboard.request("DELETE", "/api/jobs/good").status == 200
    assert jobs.get("good") is None
    jobs.submit({**good, "entrypoint": "echo again | tee made"})
    assert outcome("good")[0] == "SUCCEEDED"
    assert _log(dashboard, "good").startswith(first_log)
    with tempfile.TemporaryDirectory() as dest:
        driver = Driver(dashboard.head.name, dashboard.head.ray_container, "", "_ray_pkg_0")
        assert fetch_artifacts(client, driver, ["made"], dest) == ([os.path.realpath(f"{dest}/made")], [])
        remove_folders(jobs, {"_ray_pkg_0": jobs.get("good")})
        assert outcome("rayops-remove_ray_pkg_0")[0] == "SUCCEEDED"
        with pytest.raises(RayOpsError, match="no longer has the job's working folder"):
            fetch_artifacts(client, driver, ["made"], dest)


def _log_file(dashboard, job_id):
    report = Jobs(dashboard).get(job_id)
    assert urlsplit(report["driver_agent_http_address"]).hostname == dashboard.head.ip
    # With no dashboard to fall back on, only the agent can answer.
    return LogFile(None, dashboard.agent(dashboard.head, report["driver_agent_http_address"]), report)


def _log(dashboard, job_id):
    return _log_file(dashboard, job_id).since(0, 2**20, has_ended=True).data


def _check_log(dashboard, job_id, printed):
    whole, file = _log(dashboard, job_id), _log_file(dashboard, job_id)
    size = len(whole)
    # Ray's own line about the entrypoint may come after what a quick job prints.
    assert printed in whole
    assert file.since(0, 5, has_ended=True) == (size - 5, whole[-5:], size)
    assert file.since(size, 5, has_ended=True) == (size, b"", size)
    # Ray 2.52 with a token refuses its own call to the agent.
    streamed = LogFile(dashboard, None, Jobs(dashboard).get(job_id)).since(3, 2**20, has_ended=True)
    assert streamed == (3, whole[3:], size) or dashboard.get_json("/api/version")["ray_version"].startswith("2.52.")
