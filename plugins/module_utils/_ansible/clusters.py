"""From each cluster module's options to one call into the engine, and back to its return values."""

from __future__ import annotations

from .._common.objects import Json, Ref
from .._common.redact import redacted, secrets_in
from .._engine.context import Context, no_changes, no_cluster_to_change
from .._engine.plan_items import removal_of
from .._keeper.presence import KeeperPresence
from .._keeper.start import KeeperStart
from .._kinds.raycluster.begin import Beginning
from .._kinds.raycluster.edit.changes import ClusterChange, Editor, GroupChange, ServiceChange, as_manifest
from .._kinds.raycluster.edit.owned import refuse_if_a_service_owns
from .._kinds.raycluster.edit.propose import Request
from .._kinds.raycluster.edit.restart import Restart
from .._kinds.raycluster.edit.rollback import is_rolling, with_live_idle_rules
from .._kinds.raycluster.kind import DepartingCluster
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.plan import model
from .._kinds.raycluster.status.access import describe_access
from .._kinds.raycluster.status.read import StatusRefresh, describe_pod, describe_usage, read_clusters
from .._kinds.raycluster.steps.reconcile import half_handed_back
from .._kinds.raycluster.steps.teardown import TearDown, free_leftovers, warn_of_orphans
from .._kube.client import Client
from .._kube.parallel import in_parallel
from .._manifest.load import Manifest, identify
from .._manifest.raycluster.model import Settings, cluster_spec
from .._manifest.raycluster.validate import validate_cluster
from .._ray.versions import read_versions
from .._render.names import head_service_name
from .._render.ports import dashboard_port
from .._store.history import Revision
from .._store.kuberay import managed_by_kuberay, read_cluster, read_kuberay
from .._store.raycluster import ClusterRecord
from .._store.record import Record
from .._store.records import read_despite_damage, read_record
from .drive import drive
from .kuberay import adopting, finish_takeover, preview, release
from .options import given_keeper, given_settings, policy_from
from .revisions import cause_of, history_of, roll_back, wanted_revision
from .session import Session
from .summaries import all_incidents


def ray_cluster(session: Session) -> Json:
    params, (manifest, context) = session.params, _manifest_and_context(session)
    metadata = manifest.document["metadata"] if manifest else {}
    name, namespace = metadata.get("name") or params["name"], context.client.namespace
    if params["state"] in ("absent", "released"):
        (_tear_down if params["state"] == "absent" else release)(session, context, name)
        return {"cluster": None, "access": None}
    document = {**manifest.document, "metadata": {**metadata, "namespace": namespace}} if manifest else None
    wanted = wanted_revision(session, has_manifest=bool(manifest))
    revision = _rollback(session, context, name, wanted) if wanted else None
    document, settings = revision.document if revision else document, given_settings(params)
    settings = {**revision.settings, **settings} if revision else settings
    if document:
        # Before the edit reorders groups, so that paths in messages match the file.
        validate_cluster(cluster_spec(document, Settings.from_json(settings)))
    state = None if params["state"] == "restarted" else params["state"]
    change = ClusterChange(
        document, settings, state, params["replicas_from"], given_keeper(params), params["suspend_when_idle"]
    )
    request = Request(
        _restart(params, adopting(session, context, name, change) if params["adopt"] else change.apply),
        policy_from(params, sets_counts=params["replicas_from"] == "manifest"),
        record=params["record"],
        others=other_documents(manifest, namespace),
        has_manifest=bool(manifest),
        allow_head_restart=params["allow_head_restart"],
        restart_on_config_change=params["restart_on_config_change"],
        cause=cause_of(session, revision),
        lifetime=params["lifetime"],
        **waiting(session),
    )
    snapshot = converged(session, context, name, request)
    record = snapshot.record
    if record.has_keeper and not session.check_mode:
        await_keeper(session, context, record)
    if record.state.idle_suspension:
        context.notes.append(
            f"RayCluster {name} is suspended, as it was {record.state.idle_suspension}. A ray_job on it resumes it, "
            "and so does state: present."
        )
    elif record.spec.suspended:
        context.notes += (
            [] if params["state"] else [f"RayCluster {name} is suspended. To resume it, set state: present."]
        )
    elif record.state.keeper.get("enabled") is False:
        context.notes.append(
            "Without the keeper, lost Pods return only with the next run. To have it, set keeper: true."
        )
        if record.spec.autoscaling:
            context.warnings.append("With keeper: false, the autoscaler's requests take effect only during a run.")
    if ends := record.state.lifetime.get("ends"):
        context.notes.append(f"The keeper deletes RayCluster {name} at {ends}. To keep it, set another lifetime.")
    asks_ray = params["wait"] and not session.check_mode
    versions = read_versions(context.client, snapshot.pods.head, dashboard_port(record.spec)) if asks_ray else None
    return {"cluster": _cluster(session, snapshot), "access": describe_access(record.spec, versions)}


def await_keeper(session: Session, context: Context, record: Record) -> None:
    start = KeeperStart(context, session.params["wait_timeout"])
    if not record.insists_on_keeper:
        start.look_once()
    elif session.params["wait"]:
        session.until_done(start.run_pass)


def _manifest_and_context(session: Session) -> tuple[Manifest | None, Context]:
    """With no manifest, `image` and `patches` change the stored spec."""
    params, initial = session.params, session.params["initial_definition"]
    has_changes = params["image"] or params["patches"] or initial
    if session.has_manifest or not has_changes or params["state"] in ("absent", "released"):
        manifest = session.manifest("RayCluster", initial or ({"kind": "RayCluster"} if params["patches"] else None))
        metadata = manifest.document["metadata"] if manifest else {"name": params["name"]}
        return manifest, session.connect(metadata["name"], metadata.get("namespace"))
    where = identify(initial or {"kind": "RayCluster"}, "RayCluster", params["name"], params["patches"])
    context = session.connect(where["name"], where["namespace"])
    live = (read_cluster if params["adopt"] else _read_own)(context.client, where["name"])
    if not live and not initial:
        raise no_cluster_to_change(context.client, where["name"])
    return session.manifest("RayCluster", as_manifest(live) if live else initial), context


def _read_own(client: Client, name: str) -> ClusterRecord | None:
    return read_record(client, ClusterRecord, name)


def _rollback(session: Session, context: Context, name: str, wanted: str) -> Revision:
    live = next((snapshot.record for snapshot in read_clusters(context.client, name)), None)
    if not live:
        raise no_cluster_to_change(context.client, name)
    return with_live_idle_rules(roll_back(session, context, live, wanted, is_rolling=is_rolling(live)), live)


def _restart(params: Json, edit: Editor) -> Editor:
    restarts, with_head = params["state"] == "restarted", bool(params.get("allow_head_restart"))
    return Restart(edit, restarts, with_head, bool(params.get("rotate_token"))).apply


def _tear_down(session: Session, context: Context, name: str) -> None:
    record = read_despite_damage(context.client, name)[0]
    if not record and read_kuberay(context.client, name):
        context.warnings.append(str(managed_by_kuberay(context.client, name)))
    elif not record:
        free_leftovers(context, name, check_mode=session.check_mode)
        warn_of_orphans(context, name)
    elif record.state.handback:
        raise half_handed_back(record)
    else:
        refuse_if_a_service_owns(context.client, record, "absent")
        context.plan.add([removal_of(record)])
        record = finish_takeover(session, context, record)
        teardown = TearDown(context, record, session.params["wait_timeout"], wait=session.params["wait"])
        preview(session, context, record, teardown)
        teardown.warn_of_lost_work()
        if not session.check_mode:
            drive(session, DepartingCluster(context, record, [teardown]))


def ray_worker_group(session: Session) -> Json:
    params = session.params
    session.scrubber.add(secrets_in(params["definition"]))
    session.plan.asks("group", [params["name"], params["definition"]])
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
        _restart(params, change.apply),
        policy_from(
            params,
            rolls=bool(params["definition"]) or params["state"] == "restarted",
            sets_counts=params["replicas"] is not None,
        ),
        inherits=True,
        **waiting(session),
    )
    return {"cluster": _cluster(session, _converge(session, params["cluster"], request))}


def ray_head_service(session: Session) -> Json:
    params = session.params
    change = ServiceChange(params["type"], params["annotations"], params["ports"])
    request = Request(change.apply, model.Policy(model.HEAD_SERVICE), wait=False, check_mode=session.check_mode)
    snapshot = _converge(session, params["cluster"], request)
    service = snapshot.objects[Ref("v1", "Service", head_service_name(snapshot.record.spec))]
    metadata = {key: value for key, value in service["metadata"].items() if key != "managedFields"}
    return {"service": redacted({**service, "metadata": metadata})}


def ray_cluster_status(session: Session) -> Json:
    params = session.params
    name, timeout = params["name"], params["wait_timeout"]
    context = session.connect(name)
    refresh = StatusRefresh(context, name, params["wait_for"], timeout, check_mode=session.check_mode)
    snapshot = session.until_done(refresh.run_pass)
    return {"cluster": KeeperPresence(context.client).noted_in(_cluster(session, snapshot), snapshot.record)}


def ray_cluster_info(session: Session) -> Json:
    params = session.params
    name, client = params["name"], session.connect(params["name"]).client
    clients = session.clients_in_namespaces(client)
    by_namespace = in_parallel(
        lambda one: [(one, snapshot) for snapshot in read_clusters(one, name, with_kuberay=True)], clients
    )
    found = [pair for pairs in by_namespace for pair in pairs]
    clusters, keepers = [], {one.namespace: KeeperPresence(one) for one in clients}
    for (one, snapshot), history in zip(found, in_parallel(lambda pair: history_of(pair[0], pair[1].record), found)):
        pods = sorted(snapshot.pods, key=lambda pod: (not pod.is_head, pod.group, pod.replica_index or 0, pod.name))
        shown = keepers[one.namespace].noted_in(_cluster(session, snapshot), snapshot.record)
        incidents = list(snapshot.record.state.incidents)
        clusters.append({**shown, "pods": [*map(describe_pod, pods)], "history": history, "incidents": incidents})
    if params["usage"]:
        for cluster, usage in zip(clusters, in_parallel(lambda pair: describe_usage(*pair), found)):
            cluster["usage"] = usage
    return {"clusters": clusters, "incidents": all_incidents(clusters)}


def other_documents(manifest: Manifest | None, namespace: str) -> tuple[Json, ...]:
    """Documents in the main one's namespace move with it when the `namespace` option overrides that."""
    if not manifest:
        return ()
    written = manifest.document["metadata"].get("namespace")
    return tuple(
        {**other, "metadata": {**other["metadata"], "namespace": namespace}}
        if written and other["metadata"].get("namespace") == written
        else other
        for other in manifest.others
    )


def waiting(session: Session) -> Json:
    options = {name: session.params[name] for name in ("wait", "wait_timeout", "drain_timeout")}
    return {**options, "check_mode": session.check_mode}


def _converge(session: Session, name: str, request: Request) -> Snapshot:
    """For the modules that leave the keeper's installation as it is."""
    context = session.connect(name)
    context.plan_keeper = no_changes
    return converged(session, context, name, request)


def converged(session: Session, context: Context, name: str, request: Request) -> Snapshot:
    begun = session.until_done(Beginning(context, name, request).run_pass, keeps_pods=not request.check_mode)
    if isinstance(begun, Snapshot):
        return begun
    drive(session, begun.kind)
    return begun.convergence.snapshot


def _cluster(session: Session, snapshot: Snapshot) -> Json:
    cluster = snapshot.record.as_object()
    session.scrubber.add(secrets_in(cluster["spec"]))
    shown: Json = redacted(cluster)
    return shown
