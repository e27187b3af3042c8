"""The modules ray_job and ray_job_info."""

from __future__ import annotations

import contextlib
import json
import os
import re
from functools import cache, partial

from .._common.clock import timestamp
from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._kinds.rayjob import rules
from .._kinds.rayjob.cleanup import keeper_can_remove
from .._kinds.rayjob.observe import JobWatch
from .._kinds.rayjob.run import JobRun
from .._kinds.rayjob.start import JobRequest
from .._manifest.findings import Findings
from .._manifest.load import Manifest
from .._manifest.raycluster.model import Settings
from .._manifest.rayjob.spec import JOB_SPEC, SELECTOR_KEY, validate_job
from .._ray.nodes import RayUnreachable
from .._ray.package import pack
from .._reconcile.workload import WorkloadRun
from .._store.workload import Workload
from .._store.workload_record import list_workloads, read_workload
from .clusters import other_documents
from .options import given_settings
from .session import Session
from .workloads import cluster_options

_LINES_IN_A_FAILURE = 30


class JobFailed(RayOpsError):
    def __init__(self, message: str, result: Json) -> None:
        super().__init__(message)
        self.result = result


def ray_job(session: Session) -> Json | None:
    params, manifest = session.params, session.manifest("RayJob")
    metadata = manifest.document["metadata"] if manifest else {"name": params["name"]}
    client = session.client(metadata["name"], metadata.get("namespace"))
    options = cluster_options(params, params["cluster_timeout"])
    run = WorkloadRun(client, "RayJob", session.cursor, session.progress, session.log, options)
    if params["state"] == "absent":
        removed = JobRun(run, JobRequest(check_mode=session.check_mode)).remove()
        return {"job": None, "logs": "", "cleanup": None} if removed else None
    document = _document(session, manifest, {**metadata, "namespace": client.namespace})
    stored = run.read() if params["working_dir"] and not document else None
    spec = stored.spec if stored else (document or {}).get("spec", {})
    excludes = json.loads(spec.get("runtimeEnvYAML", "{}")).get("excludes", ())
    log_dest = params["log_dest"]
    if log_dest and params["working_dir"]:
        # Or saving the log would change the folder, and the next run would start the job anew.
        inside = os.path.relpath(os.path.realpath(log_dest), os.path.realpath(params["working_dir"]))
        excludes = excludes if inside.startswith("../") else [*excludes, "/" + re.sub(r"([][*?\\])", r"\\\1", inside)]
    request = JobRequest(
        document,
        other_documents(manifest, client.namespace) if manifest else (),
        cache(partial(pack, params["working_dir"], excludes)) if params["working_dir"] else None,
        **{name: params[name] for name in ("state", "rerun", "wait", "wait_timeout")},
        check_mode=session.check_mode,
    )
    _check_writable(log_dest)
    job_run = JobRun(run, request, on_log=partial(_save_log, log_dest) if log_dest else None)
    job = job_run.run()
    if not job:
        return None
    result = {**_shown(session, job, job_run.watch.log), "cleanup": _cleanup(session, run, job)}
    unfinished = rules.is_finished(job) and job.status.get("jobStatus") != "SUCCEEDED"
    if unfinished and params["state"] not in ("stopped", "suspended"):
        raise JobFailed(_failure(job), result)
    return result


def ray_job_info(session: Session) -> Json:
    name = session.params["name"]
    client = session.client(name)
    jobs = list(filter(None, [read_workload(client, "RayJob", name)])) if name else list_workloads(client, "RayJob")
    shown = []
    for stored in jobs:
        watch, job = JobWatch(client), stored
        if rules.phase(stored) == rules.RUNNING:
            with contextlib.suppress(RayUnreachable):
                job = watch.poll(stored, with_log=bool(name), may_stop=False)
        shown.append(_shown(session, job, watch.log))
    one = shown[0] if name and shown else {"job": None, "logs": ""}
    return {"jobs": [entry["job"] for entry in shown], **one}


def _document(session: Session, manifest: Manifest | None, metadata: Json) -> Json | None:
    """The manifest's job with the options over it; None where the stored one is meant."""
    params, findings = session.params, Findings()
    given = {
        "entrypoint": params["entrypoint"],
        "clusterSelector": {SELECTOR_KEY: params["cluster"]} if params["cluster"] else None,
        "runtimeEnvYAML": params["runtime_env"],
    }
    overrides = JOB_SPEC(given, "spec", findings)
    if not manifest and not overrides:
        return None
    spec = dict(manifest.document["spec"]) if manifest else {}
    runtime_env = {**json.loads(spec.pop("runtimeEnvYAML", "{}")), **json.loads(overrides.pop("runtimeEnvYAML", "{}"))}
    if params["working_dir"]:
        runtime_env.pop("working_dir", None)
    if params["cluster"]:
        spec.pop("rayClusterSpec", None)
    spec.update(overrides, **({"runtimeEnvYAML": json.dumps(runtime_env, sort_keys=True)} if runtime_env else {}))
    document = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec}
    session.scrubber.add(secrets_in([document, runtime_env]))
    if session.is_first:
        session.cursor.warnings += [
            *findings.conclude(),
            *validate_job(document, Settings.from_json(given_settings(params))),
        ]
    return document


def _shown(session: Session, job: Workload, live_log: str) -> Json:
    session.scrubber.add(secrets_in(job.document))
    return {"job": redacted(job.as_object()), "logs": job.logs or rules.log_end(live_log)}


def _cleanup(session: Session, run: WorkloadRun, job: Workload) -> Json | None:
    """The cleanup that is still to come and who will do it, or else the last that was done."""
    pending = [step._asdict() for step in rules.pending_cleanups(job)]
    if not rules.is_finished(job) and not job.spec.get("suspend"):
        outcomes = [*rules.cleanup_rules(job, succeeded=True), *rules.cleanup_rules(job, succeeded=False)]
        pending = [{"policy": policy, "due": None} for _, policy in sorted(outcomes)]
    if not pending:
        return {"policy": job.state["cleaned"], "by": "done", "due": None} if "cleaned" in job.state else None
    policy, due = pending[0]["policy"], pending[0]["due"] and timestamp(pending[0]["due"])
    cluster = run.own_cluster(job, job.status["rayClusterName"])
    kept = cluster and (cluster.has_keeper if policy == "DeleteWorkers" else keeper_can_remove(cluster))
    when = f"at {due}" if due else "once the job has ended"
    who = "The keeper will do it." if kept else "Only the next run of this task after that will do it."
    who += " A retry needs another run." if not due and job.spec.get("backoffLimit") else ""
    session.cursor.notes.append(f"The cleanup of RayJob {job.name} ({policy}) falls due {when}. {who}")
    return {"policy": policy, "by": "keeper" if kept else "next run", "due": due}


def _failure(job: Workload) -> str:
    status = job.status
    code = (
        f" with exit code {status['exitCode']}"
        if status.get("exitCode") is not None and status.get("reason") == "AppFailed"
        else ""
    )
    what = f"failed{code}: {status['message'].rstrip('.')}" if "message" in status else "was stopped"
    tail = [f"  {line[:500]}" for line in job.logs.splitlines()[-_LINES_IN_A_FAILURE:]]
    lines = [f"RayJob {job.name} {what}.", *(["End of its log:", *tail] if tail else [])]
    return "\n".join([*lines, "It runs anew when its spec or its working_dir changes, or with rerun: true."])


def _check_writable(path: str | None) -> None:
    if path and (os.path.isdir(path) or not os.access(os.path.dirname(path) or ".", os.W_OK)):
        raise RayOpsError(f"log_dest {path} cannot be written. Give a file in a folder that exists.")


def _save_log(path: str, log: str, *, is_whole: bool) -> None:
    """The stored end of a log never replaces a whole one that an earlier run saved."""
    if is_whole or not os.path.exists(path):
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", errors="replace") as file:
                file.write(log)
        except OSError as error:
            raise RayOpsError(
                f"Cannot write log_dest {path}: {error.strerror}. Nothing was cleaned up; run again."
            ) from error
