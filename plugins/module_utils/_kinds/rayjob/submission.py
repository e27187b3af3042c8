"""What is sent to Ray for one attempt. Ray caches code by its name, so the names say whose it is and what it holds."""

from __future__ import annotations

import hashlib
import json
import math
import re
import shlex
from typing import Any, NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._manifest.rayjob.runtime_env import is_url
from ..._manifest.rayjob.spec import runtime_env_of
from ..._ray.jobs import Jobs, LocalCode, mark_of
from ..._store.rayjob import JobRecord
from . import rules
from .attempts import number_of, stable_id

# In the metadata of Ray's job.
#: The name of a folder that no other job has.
FOLDER_KEY = "rayops.k8s/folder"
#: A digest of the artifacts that it is to write in a folder that other jobs have too.
SHARED_FILES_KEY = "rayops.k8s/shared-files"
#: NODE:SIZE of the log that an earlier job with the same id left, and that Ray appends to.
EARLIER_LOG_KEY = "rayops.k8s/earlier-log"

_WHEEL = re.compile(r"([^-]+-[^-]+)-(?:([^-]+)-)?([^-]+-[^-]+-[^-]+\.whl)")
_IN_WORKING_DIR = "RAY_RUNTIME_ENV_CREATE_WORKING_DIR"
# The pause gives the file .began a later time than any copied one.
_ENTER_A_COPY = "cp -RP . ../FOLDER && cd ../FOLDER || exit; sleep 0.05; : >../FOLDER.began\n"


class Submission(NamedTuple):
    body: Json
    uploads: dict[str, bytes]


def submission(job: JobRecord, code: LocalCode, earlier_log: str = "") -> Submission:
    """The entrypoint goes as it is: only the shell on the head reads it."""
    spec, own = job.spec, hashlib.sha256(f"{job.uid}/{job.state.attempt}".encode()).hexdigest()[:24]
    names = {name: _upload_name(name, content) for name, content in code.uploads.items()}
    entrypoint, runtime_env = spec["entrypoint"], {**runtime_env_of(spec), **code.runtime_env}
    uploads = {names[name]: content for name, content in code.uploads.items()}
    if "py_modules" in runtime_env:
        renamed = {f"gcs://{old}": f"gcs://{new}" for old, new in names.items()}
        runtime_env["py_modules"] = [renamed.get(uri, uri) for uri in runtime_env["py_modules"]]
    written, folder = runtime_env.get("working_dir", ""), ""
    if code.working_dir:
        folder = f"_ray_pkg_{own}"
        uploads[f"{folder}.zip"] = uploads[code.working_dir]
        if f"gcs://{code.working_dir}" not in runtime_env.get("py_modules", ()):
            del uploads[code.working_dir]
        runtime_env["working_dir"] = f"gcs://{folder}.zip"
        runtime_env.pop("excludes", None)
        runtime_env |= {tool: _for_this_code(runtime_env[tool], code) for tool in ("pip", "uv") if tool in runtime_env}
    elif written.startswith("/"):
        # KubeRay's submitter would upload this folder from the head's image, where it already is.
        entrypoint = f"cd {shlex.quote(runtime_env.pop('working_dir'))} || exit\n{entrypoint}"
        runtime_env["env_vars"] = {"PYTHONPATH": f"{written}:${{PYTHONPATH}}", **runtime_env.get("env_vars", {})}
    elif is_url(written) and not written.startswith("local://") and not rules.has_fresh_cluster(job):
        # Ray unpacks a URL once for all jobs, and no other spelling of a URL is sure to name the same file.
        folder = f"_copy_{own}"
        entrypoint = _ENTER_A_COPY.replace("FOLDER", folder) + entrypoint
    ours = {"RAYOPS_JOB_ID": stable_id(job), "RAYOPS_ATTEMPT": str(number_of(job))}
    runtime_env["env_vars"] = {**(runtime_env.get("env_vars") or {}), **ours}
    marks = {rules.ATTEMPT_KEY: rules.attempt_mark(job), FOLDER_KEY: folder, EARLIER_LOG_KEY: earlier_log}
    marks[SHARED_FILES_KEY] = shared_files(job, has_own_folder=bool(folder))
    body = {
        "entrypoint": entrypoint,
        "submission_id": job.status["jobId"],
        "runtime_env": runtime_env,
        "metadata": {**spec.get("metadata", {}), **{key: value for key, value in marks.items() if value}},
        "entrypoint_num_cpus": spec.get("entrypointNumCpus"),
        "entrypoint_num_gpus": spec.get("entrypointNumGpus"),
        "entrypoint_resources": json.loads(spec.get("entrypointResources", "{}")),
    }
    return Submission({key: value for key, value in body.items() if value}, uploads)


def shared_files(job: JobRecord, *, has_own_folder: bool) -> str:
    if has_own_folder or rules.has_own_cluster(job) or not job.state.artifacts:
        return ""
    files = [runtime_env_of(job.spec).get("working_dir", ""), sorted(job.state.artifacts)]
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:24]


def refuse_rivals(job: JobRecord, jobs: Jobs, report: Json) -> None:
    """Nothing tells whose a file is if two jobs write it at once. `report` is Ray's, or the body to be submitted."""
    files = mark_of(report, SHARED_FILES_KEY)
    start, end = report.get("start_time") or math.inf, report.get("end_time") or math.inf
    for other in jobs.listed() if files else ():
        is_rival = mark_of(other, SHARED_FILES_KEY) == files
        overlaps = is_rival and other["start_time"] < end and (other.get("end_time") or math.inf) >= start
        if overlaps and other["submission_id"] != report["submission_id"]:
            raise RayOpsError(
                f"RayJob {job.name} and job {other['submission_id']} would write the same artifacts in the same folder "
                "of the image at the same time. Give them a working_dir to upload, so that each has a folder of its "
                "own, or other file names, or run one after the other."
            )


def log_start(report: Json) -> int:
    node, _, size = mark_of(report, EARLIER_LOG_KEY).partition(":")
    return int(size) if node == report.get("driver_node_id") and size.isdigit() else 0


def _upload_name(name: str, content: bytes) -> str:
    """Other names hold a digest already. A wheel's has to stay valid, so its digest goes in the build tag."""
    wheel = _WHEEL.fullmatch(name)
    return f"{wheel[1]}-{wheel[2] or 0}_{hashlib.sha256(content).hexdigest()[:16]}-{wheel[3]}" if wheel else name


def _for_this_code(packages: Any, code: LocalCode) -> Any:
    """Ray keeps an environment for as long as its list is the same, even if the list names files that have changed."""
    if isinstance(packages, dict):
        return {**packages, "packages": _for_this_code(packages["packages"], code)}
    names_files = isinstance(packages, list) and any(_IN_WORKING_DIR in line for line in packages)
    return [*packages, f"# for the code {code.digest}"] if names_files else packages
