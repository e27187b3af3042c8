"""`keeper: auto`: a record gets the keeper wherever these credentials may install it and the quota has room."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import start_of
from .._engine.context import Context, Duty
from .._engine.objects.live import try_object
from .._engine.objects.others import created
from .._engine.objects.plan import ObjectChange, plan_objects
from .._kinds.raycluster.plan.desired import desired_objects
from .._kube.quota import count_problems, quota_problems, read_quotas
from .._kube.resources import CONFIG_MAP, ROLE
from .._kube.usage import usage_source
from .._manifest.raycluster.model import Settings, cluster_spec
from .._render.objects.keeper_rights import rights_name
from .._render.pod.spec import render_pod_spec
from .._store.assignment import assignment_ref
from .._store.raycluster import ClusterRecord
from .._store.record import Record
from .assign import plan_assignment
from .install import plan_keeper_with
from .presence import COSTS

#: Room for the records that the run makes too: its own, a cluster's, and an earlier revision.
_RECORDS = 3


def default_keeper(context: Context, record: Record) -> Json:
    """What to change in the record's keeper options. If it goes without, the user is told why."""
    options, client = record.state.keeper, context.client
    if options.get("enabled") is not None or record.needs_keeper or record.document["spec"].get("suspend"):
        return {}
    # An owner's rights go with its assignment, and it may be another account that wants them back.
    is_cluster = isinstance(record, ClusterRecord)
    if record.has_keeper and (is_cluster or client.get(CONFIG_MAP, assignment_ref(record.KIND, record.name).name)):
        return {}
    obstacle = _obstacle(context, record.with_state(keeper={**options, "by_default": True}))
    note = f"Without the keeper, {COSTS[record.KIND]} between runs. {obstacle}"
    context.notes += [note] if obstacle and note not in context.notes else []
    if obstacle:
        return {"by_default": None} if record.has_keeper else {}
    return {"by_default": True}


def _obstacle(context: Context, record: Record) -> str:
    client = context.client
    if not (record.state.keeper.get("service_account") or client.may("create", ROLE)):
        return "It needs the namespace's admin role, or keeper_service_account."
    try:
        changes = _installation(context, record)
        if problems := _quota_problems(context, record, changes):
            return f"It needs more room: {problems[0]}."
        for change in changes:
            try_object(client, change, created(changes))
    except RayOpsError as error:
        # Another run has got in between, or the namespace is one of the file's documents.
        if not (error.patience or getattr(error, "status", 0) == 404):
            return f"It cannot be installed: {start_of(' '.join(str(error).split()), 400)}"
    return ""


def _installation(context: Context, record: Record) -> Sequence[ObjectChange]:
    if not isinstance(record, ClusterRecord):
        return plan_assignment(context.client, record, Duty("auto", 0)) or ()
    rights = [obj for obj in desired_objects(record) if obj["metadata"]["name"] == rights_name(record.spec)]
    return [*plan_keeper_with(context.client, record), *plan_objects(rights, {})]


def _quota_problems(context: Context, record: Record, changes: Sequence[ObjectChange]) -> list[str]:
    """The keeper must not take room that Ray needs."""
    quotas = read_quotas(context.client)
    new = [change.body for change in changes if change.verb == "create"]
    counts = Counter(obj["kind"] for obj in new)
    counts["ConfigMap"] += _RECORDS if counts["ConfigMap"] else 0
    pods = Counter(usage_source(obj["spec"]["template"]["spec"]) for obj in new if obj["kind"] == "Deployment")
    if quotas and pods:
        pods.update(_pods_to_come(context, record))
    return [*quota_problems(quotas, [pods]), *count_problems(quotas, counts)]


def _pods_to_come(context: Context, record: Record) -> Counter[str]:
    """A RayService's upgrade runs two clusters."""
    pods: Counter[str] = Counter()
    if record.selected_cluster:
        return pods
    document = record.child_document("RayCluster", record.name, record.cluster_fields())
    spec = cluster_spec(document, Settings.from_json(record.state.settings))
    for group in (spec.head, *spec.groups):
        count = group.desired_replicas * group.hosts * (2 if spec.serves else 1)
        pods[usage_source(render_pod_spec(spec, group))] += count
    names = {record.name} if isinstance(record, ClusterRecord) else context.records.cluster_names(record)
    pods.subtract(pod.usage_source for name in names for pod in context.pods(name).pods.values() if not pod.finished)
    return pods
