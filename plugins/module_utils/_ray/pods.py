"""A Pod, trimmed to what planning, status and diagnosis read."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from sys import intern
from typing import NamedTuple

from .._common.clock import parse_time
from .._common.objects import Json, is_orphan, owner_uid
from .._kube.usage import usage_source
from .._manifest.raycluster.kueue import POD_GROUP, QUEUE
from .._render import labels
from .._render.auth import ROTATIONS
from .._render.schedulers import kueue

DRAIN_MARK = "rayops.k8s/drain"
#: The keeper is moving this worker off a node that is cordoned or tainted.
MOVE_MARK = "rayops.k8s/moving"
#: Which of the template's labels and annotations a Pod was given, so that they can change in place.
METADATA_STAMP = "rayops.k8s/metadata"
#: The size of a multi-host replica when it was made, which a later `numOfHosts` does not change.
HOSTS = "rayops.k8s/hosts"
#: Digests of the Secrets and ConfigMaps that a Pod started with.
CONFIG_NOTE = "rayops.k8s/config"


class Container(NamedTuple):
    name: str
    is_init: bool
    state: str  # running, waiting or terminated
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started: float = 0.0
    restarts: int = 0
    last_reason: str = ""
    last_exit_code: int | None = None
    last_message: str = ""
    image: str = ""
    is_ready: bool = False
    #: When it last ended; 0 if it never has.
    ended: float = 0.0


class DrainMark(NamedTuple):
    node_id: str
    reason: str
    #: Ray has taken the drain; until then the mark only announces it.
    accepted: bool = False
    #: When the notice that its actors were given ends; 0 for none.
    deadline: int = 0

    def to_annotation(self) -> str:
        notice = {"deadline": self.deadline} if self.deadline else {}
        return json.dumps({"node": self.node_id, "reason": self.reason, "accepted": self.accepted, **notice})


class Pod(NamedTuple):
    name: str
    uid: str
    resource_version: str = ""
    owner_uid: str = ""
    has_controller: bool = False
    #: The collection made it, and it has lost its owner.
    is_orphan: bool = False
    #: A head that was found by its name, since no selector finds it.
    lacks_labels: bool = False
    cluster: str = ""
    is_head: bool = False
    group: str = ""
    replica_name: str = ""
    replica_index: int | None = None
    hosts: int = 1
    revision: str = ""
    ray_version: str = ""
    fault_tolerant: bool = False
    #: Whether it has the label that a serve Service selects.
    serves: bool = False
    split: str = ""
    metadata_stamp: str = ""
    config: str = ""
    token_rotations: str = "0"
    drain: DrainMark | None = None
    #: Of a worker that drains itself, the grace period for our own removals. None for any other Pod.
    removal_grace: int | None = None
    is_moving: bool = False
    is_marked_idle: bool = False
    #: As JSON, and with those that admission has added.
    tolerations: str = "[]"
    created: float = 0.0
    #: When its grace period ends; None unless it is terminating.
    deletion_due: float | None = None
    #: When it was told to end.
    deleted: float = 0.0
    #: The reason and the message of its condition DisruptionTarget.
    disruption: str = ""
    disruption_message: str = ""
    node: str = ""
    #: When it got its node.
    placed: float = 0.0
    ip: str = ""
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    is_ready: bool = False
    #: When it last became ready or unready.
    ready_changed: float = 0.0
    ready_reason: str = ""
    ready_message: str = ""
    #: The scheduler's words on why it has no node, or while it is gated Kueue's.
    unschedulable: str = ""
    restart_policy: str = "Always"
    ray_container: str = ""
    image: str = ""
    containers: tuple[Container, ...] = ()
    #: JSON of what decides its quota usage; interned, so like Pods share one copy.
    usage_source: str = "{}"
    #: Kueue's LocalQueue and Pod group, where Kueue manages it.
    queue: str = ""
    pod_group: str = ""
    #: The cluster's Pod group, if it is a member.
    seats: str = ""
    requeues: int = 0
    #: Kueue has yet to admit it.
    is_gated: bool = False
    is_evicted: bool = False
    #: The collection has put it in a Pod group, and so has to take Kueue's finalizer off.
    awaits_release: bool = False

    @property
    def terminating(self) -> bool:
        return self.deletion_due is not None

    @property
    def ray(self) -> Container | None:
        # A plain loop, since a pass asks this several times of every Pod.
        for item in self.containers:
            if item.name == self.ray_container:
                return item
        return None

    @property
    def finished(self) -> bool:
        return self.phase in ("Failed", "Succeeded")

    @property
    def dead(self) -> bool:
        """Ray has ended here and the kubelet will not start it again, whatever sidecars still run."""
        ray = self.ray
        return self.finished or bool(ray and self._has_ended_for_good(ray))

    @property
    def ended_sidecars(self) -> list[str]:
        """Those that the kubelet will not start again. Ray runs on, but the Pod can never be Ready."""
        if self.is_ready or not self.ray_running:
            return []
        return [item.name for item in self.containers if not item.is_init and self._has_ended_for_good(item)]

    def _has_ended_for_good(self, container: Container) -> bool:
        stays_down = self.restart_policy == "Never" or (self.restart_policy == "OnFailure" and container.exit_code == 0)
        return container.state == "terminated" and stays_down

    @property
    def ray_running(self) -> bool:
        ray = self.ray
        return not self.finished and (ray.state == "running" if ray else self.is_ready)

    @property
    def ray_started(self) -> float:
        return self.ray.started if self.ray else self.created

    @property
    def has_been_ready(self) -> bool:
        """In the life of its present Ray container. The margin covers a crash and a restart in the same moment."""
        return self.is_ready or self.ready_changed > self.ray_started + 2

    @property
    def ready(self) -> bool:
        return self.is_ready and self.phase == "Running" and not self.terminating and not self.dead

    @property
    def ray_ready(self) -> bool:
        """Whether its Ray can be used, also where a sidecar has ended."""
        return self.ready or bool(self.ended_sidecars and self.ray and self.ray.is_ready and not self.terminating)


@dataclass(frozen=True)
class PodIndex:
    by_uid: dict[str, Pod]

    @classmethod
    def of(cls, pods: Iterable[Pod]) -> PodIndex:
        return cls({pod.uid: pod for pod in pods})

    def __iter__(self) -> Iterator[Pod]:
        return iter(self.by_uid.values())

    def __len__(self) -> int:
        return len(self.by_uid)

    @cached_property
    def heads(self) -> list[Pod]:
        return [pod for pod in self if pod.is_head]

    @cached_property
    def head(self) -> Pod | None:
        """The head that serves, or will."""
        living = [pod for pod in self.heads if not pod.terminating]
        return min(living, key=lambda pod: (pod.dead, not pod.ready, pod.created, pod.name), default=None)

    @cached_property
    def workers_by_group(self) -> dict[str, list[Pod]]:
        groups: dict[str, list[Pod]] = {}
        for pod in self:
            if not pod.is_head:
                groups.setdefault(pod.group, []).append(pod)
        return groups


def read_pod(pod: Json) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    pod_labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    conditions = {item["type"]: item for item in status.get("conditions") or ()}
    ready, scheduled = conditions.get("Ready", {}), conditions.get("PodScheduled", {})
    index, hosts = pod_labels.get(labels.REPLICA_INDEX, ""), annotations.get(HOSTS, "")
    ray = ray_container(pod)
    due = parse_time(metadata.get("deletionTimestamp"))
    disruption = (
        conditions["DisruptionTarget"] if conditions.get("DisruptionTarget", {}).get("status") == "True" else {}
    )
    return Pod(
        **_in_kueue(pod, conditions),
        name=metadata["name"],
        uid=metadata["uid"],
        resource_version=metadata.get("resourceVersion", ""),
        owner_uid=intern(owner_uid(pod)),
        has_controller=any(owner.get("controller") for owner in metadata.get("ownerReferences") or ()),
        is_orphan=is_orphan(metadata) and labels.REVISION in pod_labels,
        cluster=intern(pod_labels.get(labels.CLUSTER, "")),
        is_head=pod_labels.get(labels.NODE_TYPE) == "head",
        group=intern(pod_labels.get(labels.GROUP, "")),
        replica_name=pod_labels.get(labels.REPLICA_NAME, ""),
        replica_index=int(index) if index.isdigit() else None,
        hosts=int(hosts) if hosts.isdigit() else 1,
        revision="" if _was_moved(metadata, ray) else intern(pod_labels.get(labels.REVISION, "")),
        ray_version=intern(annotations.get(labels.RAY_VERSION, "")),
        fault_tolerant=annotations.get("ray.io/ft-enabled") == "true",
        serves=pod_labels.get(labels.SERVE) == "true",
        split=intern(pod_labels.get(labels.SPLIT, "")),
        metadata_stamp=intern(annotations.get(METADATA_STAMP, "")),
        config=intern(annotations.get(CONFIG_NOTE, "")),
        token_rotations=intern(annotations.get(ROTATIONS, "0")),
        drain=_drain_mark(annotations.get(DRAIN_MARK)),
        removal_grace=int(grace) if (grace := annotations.get(labels.SELF_DRAIN, "")).isdecimal() else None,
        is_moving=MOVE_MARK in annotations,
        is_marked_idle=labels.IDLE in pod_labels,
        tolerations=intern(json.dumps(spec.get("tolerations") or [])),
        created=parse_time(metadata.get("creationTimestamp")),
        deletion_due=due or None,
        deleted=due and due - metadata.get("deletionGracePeriodSeconds", 0),
        disruption=disruption.get("reason", ""),
        disruption_message=disruption.get("message", ""),
        node=intern(spec.get("nodeName", "")),
        placed=parse_time(scheduled.get("lastTransitionTime") or metadata.get("creationTimestamp")),
        ip=status.get("podIP", ""),
        phase=intern(status.get("phase", "Pending")),
        reason=status.get("reason", ""),
        message=status.get("message", ""),
        is_ready=ready.get("status") == "True",
        ready_changed=parse_time(ready.get("lastTransitionTime")),
        ready_reason=intern(ready.get("reason", "")),
        ready_message=intern(ready.get("message", "")),
        unschedulable=intern(
            scheduled.get("message") or scheduled.get("reason", "")
            if scheduled.get("status") == "False" and not _is_kueues_gate(metadata, scheduled)
            else ""
        ),
        restart_policy=intern(spec.get("restartPolicy", "Always")),
        ray_container=intern(ray["name"]),
        image=intern(ray.get("image", "")),
        containers=(
            *(_container(item, is_init=True) for item in status.get("initContainerStatuses") or ()),
            *(_container(item, is_init=False) for item in status.get("containerStatuses") or ()),
        ),
        usage_source=intern(usage_source(spec)),
    )


def _in_kueue(pod: Json, conditions: Json) -> Json:
    metadata = pod["metadata"]
    pod_labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    requeues = annotations.get(kueue.REQUEUES, "")
    fields = {"requeues": int(requeues) if requeues.isdecimal() else 0}
    if kueue.MANAGED not in pod_labels:
        return fields
    is_gated = {"name": kueue.GATE} in (pod["spec"].get("schedulingGates") or ())
    is_held = kueue.MANAGED in (metadata.get("finalizers") or ())
    return {
        **fields,
        "queue": intern(pod_labels.get(QUEUE, "")),
        "pod_group": intern(pod_labels.get(POD_GROUP, "")),
        "seats": intern(annotations.get(kueue.SEATS, "")),
        "is_gated": is_gated and not metadata.get("deletionTimestamp"),
        "is_evicted": conditions.get("TerminationTarget", {}).get("status") == "True",
        "awaits_release": is_held and bool(requeues) and POD_GROUP in pod_labels,
    }


def _is_kueues_gate(metadata: Json, scheduled: Json) -> bool:
    """The condition gives no reason, and outlasts the gate."""
    return scheduled.get("reason") == "SchedulingGated" and kueue.MANAGED in (metadata.get("labels") or {})


def ray_container(pod: Json) -> Json:
    """The first container, unless a webhook has put a sidecar in front of it."""
    containers: list[Json] = pod["spec"]["containers"]
    for container in containers:
        if any(variable["name"] == "RAY_CLOUD_INSTANCE_ID" for variable in container.get("env") or ()):
            return container
    return containers[0]


def _was_moved(metadata: Json, ray: Json) -> bool:
    """A worker that was restored into another namespace would join the head of the old one."""
    head = next((item.get("value", "") for item in ray.get("env") or () if item["name"] == "FQ_RAY_IP"), "")
    is_worker = (metadata.get("labels") or {}).get(labels.NODE_TYPE) == "worker"
    return is_worker and ".svc." in head and head.split(".")[1] != metadata.get("namespace")


def _container(status: Json, *, is_init: bool) -> Container:
    state, details = next(iter((status.get("state") or {"waiting": {}}).items()))
    last = (status.get("lastState") or {}).get("terminated") or {}
    return Container(
        name=intern(status["name"]),
        is_init=is_init,
        state=intern(state),
        reason=intern(details.get("reason", "")),
        message=details.get("message", ""),
        exit_code=details.get("exitCode"),
        started=parse_time(details.get("startedAt")),
        restarts=status.get("restartCount", 0),
        last_reason=intern(last.get("reason", "")),
        last_exit_code=last.get("exitCode"),
        last_message=last.get("message", ""),
        image=intern(status.get("image", "")),
        is_ready=bool(status.get("ready")),
        ended=parse_time(details.get("finishedAt") or last.get("finishedAt")),
    )


def _drain_mark(annotation: str | None) -> DrainMark | None:
    try:
        mark = json.loads(annotation or "")
        return DrainMark(
            str(mark["node"]), str(mark["reason"]), bool(mark.get("accepted")), int(mark.get("deadline", 0))
        )
    except (ValueError, KeyError, TypeError):
        return None
