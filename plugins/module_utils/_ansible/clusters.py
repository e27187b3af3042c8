"""From each cluster module's options to one call into the engine, and back to its return values."""

from __future__ import annotations

from .._common.objects import Json, Ref
from .._common.redact import redacted, secrets_in
from .._keeper.install import await_keeper, plan_keeper_with
from .._kinds.raycluster.access import describe_access
from .._kinds.raycluster.begin import Request
from .._kinds.raycluster.converge import Convergence
from .._kinds.raycluster.edits import ClusterChange, GroupChange, ServiceChange
from .._kinds.raycluster.report import describe_pod, read_clusters, refresh_status
from .._kinds.raycluster.snapshot import Snapshot
from .._kinds.raycluster.teardown import Teardown
from .._kube.client import Client
from .._manifest.load import Manifest
from .._manifest.raycluster.model import Settings, cluster_spec
from .._manifest.raycluster.validate import validate_cluster
from .._render.names import head_service_name
from .options import given_keeper, given_settings, policy_from
from .session import Session


def ray_cluster(session: Session) -> Json | None:
    params, manifest = session.params, session.manifest("RayCluster")
    metadata = manifest.document["metadata"] if manifest else {}
    client = session.client(metadata.get("name") or params["name"], metadata.get("namespace"))
    if params["state"] == "absent":
        teardown = Teardown(client, session.cursor, session.progress, session.log, plan_keeper_with)
        done = teardown.run(wait=params["wait"], wait_timeout=params["wait_timeout"], check_mode=session.check_mode)
        return {"cluster": None, "access": None} if done else None
    document = {**manifest.document, "metadata": {**metadata, "namespace": client.namespace}} if manifest else None
    settings = given_settings(params)
    if document and session.is_first:
        # Before the edit reorders groups, so that paths in messages match the file.
        validate_cluster(cluster_spec(document, Settings.from_json(settings)))
    request = Request(
        ClusterChange(document, settings, params["state"], params["replicas_from"], given_keeper(params)).apply,
        policy_from(params, sets_counts=params["replicas_from"] == "manifest"),
        record=params["record"],
        companion=plan_keeper_with,
        others=other_documents(manifest, client.namespace) if manifest else None,
        allow_head_restart=params["allow_head_restart"],
        **_waiting(session),
    )
    snapshot = _converge(session, client, request)
    if not snapshot:
        return None
    record, cursor = snapshot.record, session.cursor
    awaits_keeper = record.has_keeper and params["wait"] and not session.check_mode
    if awaits_keeper and not await_keeper(client, cursor, session.progress, params["wait_timeout"]):
        return None
    if record.spec().suspended:
        cursor.notes += (
            [] if params["state"] else [f"RayCluster {record.name} is suspended. To resume it, set state: present."]
        )
    elif not record.has_keeper:
        cursor.notes.append(
            "Without the keeper, lost Pods return only with the next run. To have it, set keeper: true."
        )
        if record.spec().autoscaling:
            cursor.warnings.append("With keeper: false, the autoscaler's requests take effect only during a run.")
    return {"cluster": _cluster(session, snapshot), "access": describe_access(record.spec())}


def ray_worker_group(session: Session) -> Json | None:
    params = session.params
    session.scrubber.add(secrets_in(params["definition"]))
    change = GroupChange(
        name=params["name"],
        replicas=params["replicas"],
        workers_to_delete=[name.strip() for name in params["workers_to_delete"] or () if name.strip()],
        min_replicas=params["min_replicas"],
        max_replicas=params["max_replicas"],
        definition=params["definition"],
        state=params["state"],
    )
    request = Request(
        change.apply,
        policy_from(params, rolls=bool(params["definition"]), sets_counts=params["replicas"] is not None),
        **_waiting(session),
    )
    snapshot = _converge(session, session.client(params["cluster"]), request)
    return {"cluster": _cluster(session, snapshot)} if snapshot else None


def ray_head_service(session: Session) -> Json | None:
    params = session.params
    change = ServiceChange(params["type"], params["annotations"], params["ports"])
    request = Request(change.apply, scope="head service", wait=False, check_mode=session.check_mode)
    snapshot = _converge(session, session.client(params["cluster"]), request)
    if not snapshot:
        return None
    service = snapshot.objects[Ref("v1", "Service", head_service_name(snapshot.record.spec()))]
    metadata = {key: value for key, value in service["metadata"].items() if key != "managedFields"}
    return {"service": redacted({**service, "metadata": metadata})}


def ray_cluster_status(session: Session) -> Json | None:
    params = session.params
    snapshot = refresh_status(
        session.client(params["name"]),
        session.cursor,
        session.progress,
        wait_for=params["wait_for"],
        wait_timeout=params["wait_timeout"],
        check_mode=session.check_mode,
    )
    return {"cluster": _cluster(session, snapshot)} if snapshot else None


def ray_cluster_info(session: Session) -> Json:
    name = session.params["name"]
    clusters = []
    for snapshot in read_clusters(session.client(name), name):
        pods = sorted(snapshot.pods, key=lambda pod: (not pod.is_head, pod.group, pod.replica_index or 0, pod.name))
        clusters.append({**_cluster(session, snapshot), "pods": [describe_pod(pod) for pod in pods]})
    return {"clusters": clusters}


def other_documents(manifest: Manifest, namespace: str) -> tuple[Json, ...]:
    """Documents in the main one's namespace move with it when the `namespace` option overrides that."""
    written = manifest.document["metadata"].get("namespace")
    return tuple(
        {**other, "metadata": {**other["metadata"], "namespace": namespace}}
        if written and other["metadata"].get("namespace") == written
        else other
        for other in manifest.others
    )


def _waiting(session: Session) -> Json:
    options = {name: session.params[name] for name in ("wait", "wait_timeout", "drain_timeout")}
    return {**options, "check_mode": session.check_mode}


def _converge(session: Session, client: Client, request: Request) -> Snapshot | None:
    return Convergence(client, request, session.cursor, session.progress, session.log).run()


def _cluster(session: Session, snapshot: Snapshot) -> Json:
    cluster = snapshot.record.as_raycluster()
    session.scrubber.add(secrets_in(cluster["spec"]))
    shown: Json = redacted(cluster)
    return shown
