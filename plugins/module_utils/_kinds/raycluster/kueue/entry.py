"""At the start of a run: whether the cluster is in a queue, and whether the edit sends it to the back."""

from __future__ import annotations

import dataclasses

from ...._common.errors import RayOpsError
from ...._common.words import listed
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import POD
from ...._manifest.raycluster.kueue import API_VERSIONS, FOR_PODS, PREFIX, QUEUE, template_with_a_queue
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec
from ...._ray.pods import PodIndex
from ...._render.names import pod_prefix
from ...._render.pod.replica import place_pod
from ...._render.revision import revision
from ...._render.schedulers.kueue import MANAGED, MOST_ROLES, marked, wanted_pod_group
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_RAYCLUSTER
from ...._store.records import write_record
from ..edit.holder import with_record_kind
from ..observe.snapshot import Snapshot
from ..plan.head import is_live
from ..plan.metadata import stamped_pod
from .members import living_pod_group, misfits

_OUTSIDE = "so its Pods start at once, outside the queue's quota"
_TO_QUEUE_AGAIN = "suspend the cluster and resume it, which ends its running work"


def has_kueue(client: Client) -> bool:
    return any(client.served(version) for version in API_VERSIONS)


def mentions_kueue(record: ClusterRecord) -> bool:
    return record.spec.settings.kueue or any(key.startswith(PREFIX) for key in record.spec.labels)


def with_safe_record_kind(
    client: Client, live: ClusterRecord | None, target: ClusterRecord, option: str
) -> ClusterRecord:
    """Kueue would take a new RayCluster for one of KubeRay's, and suspend it."""
    new = with_record_kind(client, live, target, option)
    if live or new.holder != IN_RAYCLUSTER or not has_kueue(client) or not _is_claimed(client, new):
        return new
    if option == "auto":
        return with_record_kind(client, None, target, "configmap")
    raise RayOpsError(
        f"record is custom_resource, and Kueue would suspend RayCluster {new.name}, as it does any that has a queue "
        "label or whose namespace has a default queue. Set record to auto or configmap: Kueue then queues the Pods."
    )


def _is_claimed(client: Client, new: ClusterRecord) -> bool:
    if new.spec.labels.get(QUEUE):
        return True
    running = {key: value for key, value in new.document["spec"].items() if key != "suspend"}
    try:
        trial = write_record(client.dry_run(), dataclasses.replace(new, document={**new.document, "spec": running}))
    except ApiError as error:
        # Any other refusal is reported by the checks to come.
        return "raycluster.kb.io" in error.message
    return trial.spec.suspended or QUEUE in trial.spec.labels


def with_queue(
    client: Client, live: ClusterRecord | None, target: ClusterRecord, pods: PodIndex, warnings: list[str]
) -> ClusterRecord:
    """Sets `kueue` for a cluster whose Pods go through the queue, and says which labels are not used."""
    labels = target.spec.labels
    obstacle = _obstacle(client, live, target, pods) if labels.get(QUEUE) else f"it needs the label {QUEUE}"
    for key in labels:
        if key.startswith(PREFIX) and (obstacle or key not in FOR_PODS):
            why = obstacle or f"only {', '.join(FOR_PODS)} reach Kueue"
            warnings.append(f"metadata.labels.{key}: is not used: {why}.")
    target = target.with_settings(kueue=not obstacle)
    roles = {seats.role for seats in wanted_pod_group(target.spec).seats.values()} if not obstacle else ()
    if len(roles) > MOST_ROLES:
        raise RayOpsError(
            f"spec.workerGroupSpecs: with the head, {len(roles)} kinds of Pod have to start together, and Kueue admits "
            f"at most {MOST_ROLES}. Give some groups the same requests and placement, or start them with no replicas."
        )
    return target


def _obstacle(client: Client, live: ClusterRecord | None, target: ClusterRecord, pods: PodIndex) -> str:
    if path := template_with_a_queue(target.spec):
        return f"{path} speaks to Kueue itself. Remove that label to have the cluster admitted whole"
    if not has_kueue(client):
        return f"Kueue is not installed and does not admit this cluster, {_OUTSIDE}"
    is_known = not live or bool(live.spec.labels.get(QUEUE))
    if target.holder == IN_RAYCLUSTER and is_known:
        return "the record is a RayCluster, which Kueue may suspend. Tear the cluster down and deploy it again"
    if target.holder == IN_RAYCLUSTER:
        raise RayOpsError(
            f"metadata.labels.{QUEUE}: RayCluster {target.name} is recorded in a RayCluster, which Kueue would "
            "suspend. Nothing was changed. Tear it down and deploy it again, which records it in a ConfigMap."
        )
    is_in = (live and live.spec.settings.kueue) or living_pod_group(pods)
    if is_known and not is_in and any(not pod.terminating for pod in pods):
        return f"the cluster started outside the queue, and stays there. To have it admitted, {_TO_QUEUE_AGAIN}"
    if not is_in and _ignores_pods(client, target.spec):
        return (
            f"Kueue does not manage Pods in namespace {client.namespace} and does not admit this cluster, {_OUTSIDE}. "
            "Ask for its pod integration to be turned on there"
        )
    return ""


def _ignores_pods(client: Client, spec: ClusterSpec) -> bool:
    pod = marked(stamped_pod(spec, spec.head), {QUEUE: spec.labels[QUEUE]}, {})
    try:
        trial = client.dry_run().create(POD, place_pod(pod, spec, spec.head, pod_prefix(spec, spec.head) + "trial", 0))
    except ApiError:
        # The checks to come report it, unless the same file brings what the Pod lacks.
        return False
    return MANAGED not in trial["metadata"]["labels"]


def with_requeue(live: ClusterRecord | None, snapshot: Snapshot, warnings: list[str], *, consent: bool) -> Snapshot:
    """Has every Pod replaced where the edit needs another Workload, since Kueue cannot change one."""
    record, spec, head = snapshot.record, snapshot.record.spec, snapshot.pods.head
    current = [pod for pod in snapshot.pods if not pod.terminating and pod.requeues >= record.state.requeues]
    if not live or spec.suspended or not current:
        return snapshot
    pod_group = living_pod_group(current)
    if pod_group:
        causes = misfits(pod_group, spec)
        # Only an edit restarts anything, and not a release that gives its added containers other requests.
        is_new = bool(set(causes) - set(misfits(pod_group, live.spec))) and _is_edited(live, record)
    else:
        causes = [f"the label {QUEUE}"] if spec.settings.kueue and not live.spec.settings.kueue else []
        is_new = True
    if not causes:
        return snapshot
    is_at_stake = (head and is_live(head, snapshot.now)) or any(pod.ray_running and not pod.is_head for pod in current)
    owner = spec.labels.get(ORIGIN_KIND_LABEL) if record.metadata.get("ownerReferences") else ""
    if is_at_stake and (owner or not is_new):
        warnings.append(
            f"RayCluster {spec.name} keeps what Kueue has admitted it with, despite {listed(causes)}. "
            + (f"That ends when its {owner} removes it." if owner else f"To change that, {_TO_QUEUE_AGAIN}.")
        )
        return snapshot
    if is_at_stake and not consent:
        raise RayOpsError(
            f"This change makes RayCluster {spec.name} {'queue again' if spec.settings.kueue else 'leave its queue'}, "
            f"because of {listed(causes)}, and Kueue cannot change what it has admitted; every Pod is replaced and "
            "running work is lost. Nothing was changed. To go ahead, make the change with ray_cluster and set "
            "allow_head_restart, or upgradeStrategy.type: Recreate in the manifest."
        )
    requeues = 1 + max(pod.requeues for pod in current)
    restart = head.uid if head else record.state.head_restart
    return dataclasses.replace(snapshot, record=record.with_state(requeues=requeues, head_restart=restart))


def _is_edited(live: ClusterRecord, target: ClusterRecord) -> bool:
    before, after = (
        [revision(spec, group) for group in (spec.head, *spec.groups)] for spec in (live.spec, target.spec)
    )
    return before != after or live.wanted().document != target.wanted().document
