"""Ray's job and package API. A job stays RUNNING until the test ends it or has it executed."""

import io
import json
import os
import secrets
import subprocess
import tempfile
import time
import zipfile
from urllib.parse import unquote, urlsplit

_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_FIELDS = {"entrypoint", "submission_id", "runtime_env", "metadata"} | {
    f"entrypoint_{name}" for name in ("num_cpus", "num_gpus", "memory", "resources", "label_selector")
}


class Job:
    def __init__(self, cluster, body, package):
        self.cluster = cluster
        self.body = body
        self.package = package
        self.id = body.get("submission_id") or f"raysubmit_{secrets.token_hex(8)}"
        self.status = "RUNNING"
        self.log = ""
        self._started = _now()
        self._outcome = {"message": "Job is currently running.", "end_time": None, "driver_exit_code": None}

    @property
    def files(self):
        """The uploaded working_dir, as text by name."""
        with zipfile.ZipFile(io.BytesIO(self.package)) as zipped:
            return {name: zipped.read(name).decode(errors="replace") for name in zipped.namelist()}

    def execute(self):
        """Runs the entrypoint to its end as a local process, in the uploaded folder."""
        variables = {"PATH": os.defpath, **(self.body.get("runtime_env") or {}).get("env_vars", {})}
        with tempfile.TemporaryDirectory() as folder:
            if self.package:
                zipfile.ZipFile(io.BytesIO(self.package)).extractall(folder)
            command = ["sh", "-c", f"exec 2>&1\n{self.body['entrypoint']}"]
            done = subprocess.run(
                command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True, timeout=30, check=False
            )
        if done.returncode:
            self.fail(done.stdout, done.returncode)
        else:
            self.finish(done.stdout)

    def finish(self, log=""):
        self._end("SUCCEEDED", log, 0, "Job finished successfully.")

    def fail(self, log="", exit_code=1):
        message = f"Job entrypoint command failed with exit code {exit_code}, last available logs:\n{log}"
        self._end("FAILED", log, exit_code, message)

    def stop(self):
        self._end("STOPPED", "", None, "Job was intentionally stopped.")

    def _end(self, status, log, exit_code, message):
        if self.status not in _ENDED:
            self.log += log
            self._outcome = {"message": message, "end_time": _now(), "driver_exit_code": exit_code}
            self.status = status

    def report(self):
        return {
            "type": "SUBMISSION",
            "status": self.status,
            "submission_id": self.id,
            "entrypoint": self.body["entrypoint"],
            "metadata": self.body.get("metadata"),
            "runtime_env": self.body.get("runtime_env") or {},
            "start_time": self._started,
            **self._outcome,
        }


class JobApi:
    def __init__(self, ray, cluster):
        self._ray = ray
        self._cluster = cluster
        self._jobs = {}
        self._packages = {}

    def answer(self, method, url, body, live_nodes):
        """None if the request is not about jobs."""
        match [unquote(part) for part in urlsplit(url).path.split("/")[1:]]:
            case ["api", "jobs", job_id, *action]:
                return self._about_job(method, job_id, "/".join(action), body)
            case ["api", "packages", protocol, name]:
                return self._package(method, f"{protocol}://{name}", body)
        return None

    def _package(self, method, uri, body):
        if method == "PUT":
            self._packages[uri] = body
        return (200, "") if uri in self._packages else (404, f"Package {uri} does not exist")

    def _about_job(self, method, job_id, action, body):
        if not job_id:
            return self._submit(json.loads(body)) if method == "POST" else (200, self._reports())
        job = self._jobs.get(job_id)
        if not job:
            return 404, f"Job {job_id} does not exist"
        match method, action:
            case "GET", "":
                return 200, job.report()
            case "GET", "logs":
                return 200, {"logs": job.log}
            case "POST", "stop":
                was_running = job.status not in _ENDED
                job.stop()
                return 200, {"stopped": was_running}
            case "DELETE", "" if job.status in _ENDED:
                del self._jobs[job_id]
                return 200, {"deleted": True}
            case "DELETE", "":
                return 500, f"RuntimeError: Job {job_id} is in a non-terminal state"
        return 405, "405: Method Not Allowed"

    def _reports(self):
        return [job.report() for job in self._jobs.values()]

    def _submit(self, body):
        if body.keys() - _FIELDS or not isinstance(body.get("entrypoint"), str):
            return 400, f"TypeError: the fields {sorted(body)} do not make a job"
        if not all(isinstance(value, str) for value in (body.get("metadata") or {}).values()):
            return 400, "TypeError: metadata values must be strings"
        uri = (body.get("runtime_env") or {}).get("working_dir", "")
        job = Job(self._cluster, body, self._packages.get(uri))
        if job.id in self._jobs:
            return 500, f"ValueError: Job with submission_id {job.id} already exists."
        self._jobs[job.id] = job
        if uri.startswith("gcs://") and job.package is None:
            job.fail(f"Failed to download {uri}\n")
        self._ray.on_submit(job)
        self._ray.submissions.append(job)
        return 200, {"job_id": job.id, "submission_id": job.id}


def _now():
    return int(time.time() * 1000)
