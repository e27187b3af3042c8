"""The part of the contract with Ray that is about jobs."""

import io
import json
import zipfile
from functools import partial

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.jobs import Jobs, SubmissionRefused
from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import read_usage
from tests.support.waiting import eventually

SUCCEEDS = """cat greeting.txt && echo 'single $WHO' && echo "double $WHO" | tr a-z A-Z\ncd /usr/share && pwd"""
FAILS, GOES_ON = "echo the cause; exit 7", "sleep 600"


def act_out(job):
    """What the stand-in does with each of the contract's jobs."""
    if job.body["entrypoint"] != GOES_ON:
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

    assert (jobs.get("good"), jobs.logs("good")) == (None, None)
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 404
    jobs.upload("_ray_pkg_0.zip", package.getvalue())
    runtime_env = {"working_dir": "gcs://_ray_pkg_0.zip", "env_vars": {"WHO": "ray"}}
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 200
    good = {"entrypoint": SUCCEEDS, "submission_id": "good", "runtime_env": runtime_env, "metadata": {"a": "b"}}
    for body in (good, {"entrypoint": FAILS, "submission_id": "bad"}, {"entrypoint": GOES_ON, "submission_id": "a b"}):
        jobs.submit(body)

    again = dashboard.request("POST", "/api/jobs/", json.dumps(good).encode())
    assert (again.status, "already exists" in again.text) == (500, True)
    for wrong in ({"unknown": 1}, {"metadata": {"a": 1}}):
        with pytest.raises(SubmissionRefused):
            jobs.submit({"entrypoint": "true", **wrong})

    assert outcome("good") == ("SUCCEEDED", 0, {"a": "b"})
    assert {"hello", "single $WHO", "DOUBLE RAY", "/usr/share"} <= set(jobs.logs("good").splitlines())
    assert outcome("bad") == ("FAILED", 7, None)
    assert "failed with exit code 7, last available logs" in jobs.get("bad")["message"]
    assert "the cause" in jobs.logs("bad").splitlines()

    eventually(lambda: jobs.get("a b")["status"] == "RUNNING")
    assert dashboard.request("DELETE", "/api/jobs/a%20b").status == 500
    assert (usage()["running_jobs"], usage()["idle_seconds"]) == (1, None)
    jobs.stop("a b")
    assert outcome("a b") == ("STOPPED", None, None)
    idle = eventually(lambda: (now := usage())["idle_seconds"] is not None and now)
    assert (idle["running_jobs"], idle["cpus"], idle["gpus"]) == (0, {"used": 0, "total": 1}, {"used": 0, "total": 0})
    assert dashboard.request("DELETE", "/api/jobs/good").status == 200
    assert jobs.get("good") is None
