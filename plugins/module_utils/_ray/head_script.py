"""Runs a Python script in a cluster's head: by exec, or for the keeper, which cannot exec, as a job."""

from __future__ import annotations

import contextlib
import json
import secrets
import time

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kube.exec import ExecFailed, ExecResult, run_python
from .._render.pod.python import find_python
from .dashboard import Dashboard
from .jobs import ENDED, Jobs, python_entrypoint

#: In the metadata of such a job.
SCRIPT_KEY = "rayops.k8s/script"
_READ_ARGUMENT = "import json, sys\ngiven = json.loads(sys.argv[1])\n"
_POLL_SECONDS = 0.5


def run_in_head(dashboard: Dashboard, script: str, given: Json, seconds: float) -> ExecResult:
    """The script, which must be safe to repeat, finds `given` under that name. It holds no secret."""
    head = dashboard.head
    if dashboard.has_exec:
        return run_python(dashboard.client, head.name, head.ray_container, find_python(), script, given, seconds)
    try:
        return _as_a_job(Jobs(dashboard), python_entrypoint(_READ_ARGUMENT + script, json.dumps(given)), seconds)
    except RayOpsError as error:
        if error.patience:
            raise
        raise ExecFailed(f"a job in Pod {head.name} failed: {error}") from error


def printed_result(result: ExecResult) -> Json | None:
    """The last line of JSON that the script has printed. In a job's log, Ray's own lines stand around it."""
    for line in reversed(result.stdout.splitlines()):
        with contextlib.suppress(ValueError):
            if line.startswith(b"{"):
                return dict(json.loads(line))
    return None


def _as_a_job(jobs: Jobs, entrypoint: str, seconds: float) -> ExecResult:
    job_id, deadline = f"rayops-{secrets.token_hex(6)}", time.monotonic() + seconds
    jobs.submit({"entrypoint": entrypoint, "submission_id": job_id, "metadata": {SCRIPT_KEY: "true"}})
    while (status := (jobs.get(job_id) or {}).get("status")) not in ENDED:
        if time.monotonic() > deadline:
            jobs.stop(job_id)
            raise RayOpsError(f"it did not end within {seconds:.0f} s")
        time.sleep(_POLL_SECONDS)
    log = str(jobs.dashboard.get_json(f"/api/jobs/{job_id}/logs")["logs"])
    jobs.forget(job_id)
    return ExecResult(status == "SUCCEEDED", log.encode(errors="replace"), log)
