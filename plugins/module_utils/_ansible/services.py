"""From the RayService modules' options to the engine, and back to their return values."""

from __future__ import annotations

from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._kinds.rayservice.begin import ServiceRequest
from .._kinds.rayservice.deployment import ServiceDeployment
from .._kinds.rayservice.observe import read_services
from .._kinds.rayservice.run import ServiceRun
from .._kinds.rayservice.teardown import tear_down_service
from .._manifest.rayservice.serve_config import canonical_text, with_readable_config
from .._manifest.rayservice.spec import KIND, validate_service
from .._render.service_endpoints import serve_service_name
from .._store.workload import Workload
from .clusters import other_documents
from .session import Session
from .workloads import cluster_options


def ray_service(session: Session) -> Json | None:
    params, cursor, manifest = session.params, session.cursor, session.manifest(KIND)
    metadata = manifest.document["metadata"] if manifest else {}
    if manifest and params["state"] != "absent" and session.is_first:
        cursor.warnings += validate_service(manifest.document)
    client = session.client(metadata.get("name") or params["name"], metadata.get("namespace"))
    run = ServiceRun(client, cursor, session.progress, session.log, cluster_options(params, params["wait_timeout"]))
    if params["state"] == "absent":
        return {"service": None} if tear_down_service(run, check_mode=session.check_mode) else None
    document = {**manifest.document, "metadata": {**metadata, "namespace": client.namespace}} if manifest else None
    stored = run.read()
    for known in filter(None, [document, stored.document if stored else None]):
        session.scrubber.add(secrets_in(with_readable_config(known)))
    others = other_documents(manifest, client.namespace) if manifest else None
    request = ServiceRequest(document, others, params["state"], params["wait"], session.check_mode)
    workload = ServiceDeployment(run, request).converge()
    if not workload:
        return None
    if not workload.spec.get("suspend"):
        cursor.notes.append(
            f"Requests go to Service {serve_service_name(workload.document)} in namespace {client.namespace}."
        )
    elif not params["state"]:
        cursor.notes.append(f"RayService {workload.name} is suspended. To resume it, set state: present.")
    return {"service": _shown(session, workload)}


def ray_service_info(session: Session) -> Json:
    name = session.params["name"]
    return {"services": [_shown(session, workload) for workload in read_services(session.client(name), name)]}


def _shown(session: Session, workload: Workload) -> Json:
    readable = with_readable_config(workload.as_object())
    session.scrubber.add(secrets_in(readable["spec"]))
    shown: Json = redacted(readable)
    shown["spec"]["serveConfigV2"] = canonical_text(shown["spec"]["serveConfigV2"])
    return shown
