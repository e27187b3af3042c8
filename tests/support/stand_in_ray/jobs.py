"""Ray's job and package API. A job stays RUNNING until the test ends it or has it executed."""

import hashlib
import io
import json
import os
import secrets
import shlex
import shutil
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
AGENT_PORT = 52365
_FIELDS = {"entrypoint", "submission_id", "runtime_env", "metadata"} | {
    f"entrypoint_{name}" for name in ("num_cpus", "num_gpus", "memory", "resources", "label_selector")
}


class Job:
    def __init__(self, cluster, body, package, node, unpacked):
        """Its driver runs on `node`, which has working folders in `unpacked`."""
        self._node = node
        self._unpacked = unpacked
        self.cluster = cluster
        self.body = body
        self.package = package
        self.id = body.get("submission_id") or f"raysubmit_{secrets.token_hex(8)}"
        self.driver_id = hashlib.sha1(self.id.encode()).hexdigest()[:8]
        # No node has a GPU.
        self.status = "PENDING" if body.get("entrypoint_num_gpus") else "RUNNING"
        self._has_started = self.status == "RUNNING"
        #: Bytes that are not UTF-8 are written as surrogates.
        self.log = ""
        self._started = now_ms()
        self._outcome = {"message": "Job is currently running.", "end_time": None, "driver_exit_code": None}

    @property
    def files(self):
        """The uploaded working_dir, as text by name."""
        with zipfile.ZipFile(io.BytesIO(self.package)) as zipped:
            return {name: zipped.read(name).decode(errors="replace") for name in zipped.namelist()}

    def execute(self):
        """Runs the entrypoint to its end as a local process, in its working folder."""
        variables = {"PATH": os.defpath, **(self.body.get("runtime_env") or {}).get("env_vars", {})}
        command = ["sh", "-c", f"exec 2>&1\n{self.body['entrypoint']}"]
        done = subprocess.run(
            command, cwd=self._folder(), env=variables, stdout=subprocess.PIPE, timeout=30, check=False
        )
        log = done.stdout.decode(errors="surrogateescape")
        if done.returncode:
            self.fail(log, done.returncode)
        else:
            self.finish(log)

    def _folder(self):
        """Jobs with the same working_dir share it. Of URLs, only those of a local file work."""
        uri = (self.body.get("runtime_env") or {}).get("working_dir", "")
        is_file = uri.startswith("file://")
        name = f"file_{hashlib.sha1(uri.encode()).hexdigest()}" if is_file else uri.removeprefix("gcs://")[:-4]
        folder = self._unpacked / name if uri else self._unpacked.parents[3]
        if not folder.exists():
            folder.mkdir()
            if is_file or self.package:
                zipfile.ZipFile(urlsplit(uri).path if is_file else io.BytesIO(self.package)).extractall(folder)
        return folder

    def finish(self, log=""):
        self._end("SUCCEEDED", log, 0, "Job finished successfully.")

    def fail(self, log="", exit_code=1):
        message = f"Job entrypoint command failed with exit code {exit_code}, last available logs:\n{log}"
        self._end("FAILED", log, exit_code, message)

    def kill(self, message):
        """Its supervisor dies, and Ray adds the reason to the log."""
        self._end("FAILED", message, None, message)

    def stop(self):
        if self._has_started:
            self._end("STOPPED", "", None, "Job was intentionally stopped.")

    def _end(self, status, log, exit_code, message):
        if self.status not in _ENDED:
            self.log += log
            self._outcome = {"message": message, "end_time": now_ms(), "driver_exit_code": exit_code}
            self.status = status

    def report(self):
        return {
            "type": "SUBMISSION",
            "status": self.status,
            "submission_id": self.id,
            "job_id": self.driver_id if self._has_started else None,
            "entrypoint": self.body["entrypoint"],
            "metadata": self.body.get("metadata"),
            "runtime_env": self.body.get("runtime_env") or {},
            "start_time": self._started,
            "driver_node_id": self._node.id if self._has_started else None,
            "driver_agent_http_address": f"http://{self._node.ip}:{AGENT_PORT}" if self._has_started else None,
            **self._outcome,
        }


class JobApi:
    def __init__(self, ray, cluster, run_script):
        self._ray = ray
        self._run_script = run_script
        self._cluster = cluster
        self._jobs = {}
        self._packages = {}
        #: What jobs that have been deleted wrote, by their id.
        self._earlier_logs = {}
        #: The node's RAY_TMPDIR.
        self.temp = tempfile.TemporaryDirectory()
        self._unpacked = Path(self.temp.name, "ray/session_latest/runtime_resources/working_dir_files")
        self._unpacked.mkdir(parents=True)

    def answer(self, method, url, body, live_nodes):
        """None if the request is not about jobs."""
        match [unquote(part) for part in urlsplit(url).path.split("/")[1:]]:
            case ["api", "jobs", job_id, *action]:
                return self._about_job(method, job_id, "/".join(action), body, live_nodes)
            case ["api", "packages", protocol, name]:
                return self._package(method, f"{protocol}://{name}", body)
            case ["logs", name]:
                return self._log(name)
            case ["api", "v0", "logs", "file"]:
                status, content = self._log(parse_qs(urlsplit(url).query)["filename"][0])
                return (200 if status == 200 else 500), content
        return None

    def package(self, uri):
        return self._packages.get(uri)

    def _log(self, name):
        job = self._jobs.get(name.removeprefix("job-driver-").removesuffix(".log"))
        if not job:
            return 404, "404: Not Found"
        return 200, (self._earlier_logs.get(job.id, "") + job.log).encode(errors="surrogateescape")

    def _package(self, method, uri, body):
        if method == "PUT":
            self._packages[uri] = body
        return (200, "") if uri in self._packages else (404, f"Package {uri} does not exist")

    def _about_job(self, method, job_id, action, body, live_nodes):
        if not job_id:
            return self._submit(json.loads(body), live_nodes()) if method == "POST" else (200, self._reports())
        job = self._jobs.get(job_id)
        if not job:
            return 404, f"Job {job_id} does not exist"
        match method, action:
            case "GET", "":
                return 200, job.report()
            case "GET", "logs":
                return 200, {"logs": self._earlier_logs.get(job_id, "") + job.log}
            case "POST", "stop":
                was_running = job.status not in _ENDED
                job.stop()
                return 200, {"stopped": was_running}
            case "DELETE", "" if job.status in _ENDED:
                self._earlier_logs[job_id] = self._earlier_logs.get(job_id, "") + self._jobs.pop(job_id).log
                return 200, {"deleted": True}
            case "DELETE", "":
                return 500, f"RuntimeError: Job {job_id} is in a non-terminal state"
        return 405, "405: Method Not Allowed"

    def _reports(self):
        return [job.report() for job in self._jobs.values()]

    def _submit(self, body, nodes):
        if body.keys() - _FIELDS or not isinstance(body.get("entrypoint"), str):
            return 400, f"TypeError: the fields {sorted(body)} do not make a job"
        if not all(isinstance(value, str) for value in (body.get("metadata") or {}).values()):
            return 400, "TypeError: metadata values must be strings"
        uri = (body.get("runtime_env") or {}).get("working_dir", "")
        head = next(node for node in nodes if node.is_head)
        job = Job(self._cluster, body, self._packages.get(uri), head, self._unpacked)
        if job.id in self._jobs:
            return 500, f"ValueError: Job with submission_id {job.id} already exists."
        self._jobs[job.id] = job
        if uri.startswith("gcs://") and job.package is None:
            job.fail(f"Failed to download {uri}\n")
        if ended := (body.get("metadata") or {}).get("rayops.k8s/ends"):
            self._jobs[ended].kill("Job supervisor actor died: it was killed by `ray.kill`.")
            job.finish()
        elif "rayops.k8s/script" in (body.get("metadata") or {}):
            printed = self._run_script(json.loads(shlex.split(body["entrypoint"])[-1]))
            job.finish(f"Running entrypoint for job {job.id}: {body['entrypoint']}\n{printed}")
        elif removed := (body.get("metadata") or {}).get("rayops.k8s/removes"):
            for folder in removed.split():
                shutil.rmtree(self._unpacked / folder, ignore_errors=True)
            job.finish()
        else:
            self._ray.on_submit(job)
            self._ray.submissions.append(job)
        return 200, {"job_id": job.id, "submission_id": job.id}


def now_ms():
    return int(time.time() * 1000)
