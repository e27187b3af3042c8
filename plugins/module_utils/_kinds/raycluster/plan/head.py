"""Decisions about the head Pod."""

from __future__ import annotations

import re
from collections.abc import Collection

from ...._common.words import listed
from ...._kube.client import Client
from ...._kube.resources import POD
from ...._manifest.raycluster.model import HEAD_GROUP, ClusterSpec
from ...._ray.nodes import RayView
from ...._ray.pods import Pod, read_pod
from ...._render.revision import revision
from ...._store.raycluster import ClusterRecord
from ..observe.lost_token import lost_secret
from ..observe.snapshot import STUCK_AFTER, Snapshot

NO_HEAD_RESTART = "ray.io/disable-provisioned-head-restart"
_CRASH_LOOP_SECONDS = 60
_VERSION_TAG = re.compile(r":(\d+\.\d+\.\d+)[^/]*$")


def with_lost_head(client: Client, record: ClusterRecord, labelled: Collection[Pod]) -> Collection[Pod]:
    """Somebody may have taken a label off the head, which is no reason for a second one."""
    if not record.state.head_created or record.spec.suspended or any(pod.is_head for pod in labelled):
        return labelled
    found = client.get(POD, record.state.head)
    if not found or not record.owns(found["metadata"]):
        return labelled
    pod = read_pod(found)
    if (pod.cluster, pod.is_head) != (record.name, True):
        # The head Service no longer leads to it either.
        pod = pod._replace(is_ready=False, ready_reason="LabelsRemoved", ready_message="A deploy puts them back")
        pod = pod._replace(cluster=record.name, is_head=True, group=HEAD_GROUP, lacks_labels=True)
    return [*(other for other in labelled if other.uid != pod.uid), pod]


def outdated_head(spec: ClusterSpec, snapshot: Snapshot) -> Pod | None:
    """The head, if the spec asks for it to be replaced, or with consent if its token is lost or its node evacuated."""
    head = snapshot.pods.head
    is_consented = head and snapshot.record.state.head_restart == head.uid and not spec.suspended
    if head and is_consented and (lost_secret(snapshot) or head.node in spec.settings.avoided_nodes):
        return head
    if not head or head.dead or spec.suspended or spec.upgrade_strategy == "None":
        return None
    return head if head.revision != revision(spec, spec.head) else None


def is_live(head: Pod, now: float) -> bool:
    """Whether restarting it could lose anything. A head that is pending or crash-looping holds nothing."""
    ray = head.ray
    crash_looping = bool(ray and ray.restarts and now - ray.started < _CRASH_LOOP_SECONDS)
    return head.ray_ready or (head.ray_running and not crash_looping)


def holds_nothing(ray: RayView) -> bool:
    """No work, and no outcome or log of a job that somebody may yet ask for."""
    activity = ray.activity
    return activity is not None and not activity.busy_with and not any(j.get("submission_id") for j in activity.jobs)


def ended_sidecar_advice(snapshot: Snapshot) -> str:
    """Empty unless the head has such a sidecar."""
    head = snapshot.pods.head
    if not head or not head.ended_sidecars:
        return ""
    return (
        f"Container {listed(head.ended_sidecars)} of the head of RayCluster {snapshot.record.name} has ended, and its "
        "Pod does not restart containers. Ray runs on, and is left as it is for the sake of its work and its jobs' "
        "logs. To replace the head, run ray_cluster on it with allow_head_restart."
    )


def may_restart(spec: ClusterSpec, snapshot: Snapshot, head: Pod) -> bool:
    consented = spec.upgrade_strategy == "Recreate" or snapshot.record.state.head_restart == head.uid
    return consented or not is_live(head, snapshot.now)


def workers_go_with(spec: ClusterSpec, head: Pod) -> str:
    """Why a restart of this head takes the workers with it; empty if they can stay."""
    if not spec.fault_tolerant or not head.fault_tolerant:
        return "the cluster has no GCS fault tolerance"
    if head.token_rotations != str(spec.settings.token_rotations):
        return "Ray reads its token only when it starts"
    old = ray_version_of(head.image, head.ray_version)
    new = ray_version_of(spec.head.template["spec"]["containers"][0].get("image", ""), spec.ray_version)
    return f"Ray goes from {old or 'an unknown version'} to {new or 'an unknown version'}" if old != new else ""


def stranded_workers(spec: ClusterSpec, snapshot: Snapshot) -> list[Pod]:
    """Those that have crashed for want of a head. Past their init container, they would wait out a long back-off."""
    crashed = (pod for pod in snapshot.pods if pod.ray and (pod.ray.restarts or pod.ray.state == "terminated"))
    down = [pod for pod in crashed if not (pod.is_head or pod.ready or pod.terminating or pod.dead)]
    # With fault tolerance a running one may be waiting for GCS with its work intact.
    return [pod for pod in down if not (spec.fault_tolerant and pod.ray_running)]


def workers_of_a_lost_head(spec: ClusterSpec, snapshot: Snapshot) -> list[Pod]:
    """Of a RayService. They answer requests until a new head runs, and would then take half a minute to join it."""
    head = snapshot.pods.head
    if not spec.serves or spec.fault_tolerant or not head or not head.ray_running:
        return []
    workers = (pod for pod in snapshot.pods if not pod.is_head and not pod.terminating)
    return [pod for pod in workers if pod.ray_running and max(pod.created, pod.ray_started) < head.created]


def ray_version_of(image: str, declared: str | None) -> str:
    tagged = _VERSION_TAG.search(image.partition("@")[0])
    return tagged.group(1) if tagged else declared or ""


def old_head_lingers(snapshot: Snapshot) -> bool:
    """A terminating head may still serve GCS; a second one, or a worker joining it, would split the cluster."""
    return any(
        head.deletion_due is not None and head.ray_running and snapshot.now < head.deletion_due + STUCK_AFTER
        # One of a cluster that had this name a moment ago is behind the same Service.
        for head in (*snapshot.pods.heads, *(pod for pod in snapshot.strangers if pod.is_head))
    )


def stays_down(spec: ClusterSpec, snapshot: Snapshot) -> bool:
    provisioned = any(
        condition["type"] == "RayClusterProvisioned" and condition["status"] == "True"
        for condition in snapshot.record.status.get("conditions", ())
    )
    asked = spec.annotations.get(NO_HEAD_RESTART) == "true"
    return asked and provisioned and not snapshot.record.state.head_restart
