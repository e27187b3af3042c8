"""Takes a cluster from KubeRay: the Pods are stamped, all gets a new owner, and only then does the RayCluster go."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ...._common.words import listed
from ...._engine.actions import ActionLog
from ...._engine.context import Wait
from ...._engine.diff import diff_line
from ...._engine.objects.live import read_objects, resource_of
from ...._engine.step import Preview, Step
from ...._kube.client import Client
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD, RAY_CLUSTER
from ...._manifest.raycluster.auth import auth_mode
from ...._ray.pod_cache import RAY_NODES
from ...._ray.pods import HOSTS, Pod
from ...._render.labels import CLUSTER, GROUP, RAY_VERSION, REVISION
from ...._store.kuberay import is_kuberays, operator_takes
from ...._store.raycluster import ClusterRecord
from ..plan.desired import RETAIN, desired_objects, is_marked
from .dependents import owners_after, read_dependents

if TYPE_CHECKING:
    from ..kind import ClusterKind

TAKEN_OVER = "taken over"
#: The revision of a Pod that cannot stay as it is.
MADE_BY_KUBERAY = "kuberay"
_REDIS_FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"
#: After a handback it would no longer fit the spec, and under `Recreate` the operator would delete every Pod.
_SPEC_HASH = "ray.io/upgrade-strategy-recreate-hash"


def is_being_taken(record: ClusterRecord, metadata: Json) -> bool:
    return bool(record.state.takeover) and is_kuberays(metadata, record.name, record.kuberay_uid)


def is_edited_since(record: ClusterRecord, theirs: Json) -> bool:
    """`theirs` is the metadata of the RayCluster that is being taken over."""
    return bool(record.state.takeover.get("generation", theirs["generation"]) != theirs["generation"])


def as_taken(record: ClusterRecord, pods: Collection[Pod]) -> Collection[Pod]:
    """The Pods as the takeover will leave them, so that a forecast sees only what comes after it."""
    if not record.state.takeover:
        return pods
    hosts = {group.name: group.hosts for group in record.spec.groups}
    return [
        pod._replace(
            owner_uid=record.uid,
            has_controller=record.has_keeper,
            is_orphan=False,
            revision=_revision(record, pod.group),
            ray_version=record.state.takeover["ray_version"],
            hosts=hosts.get(pod.group, 1) if pod.replica_name else 1,
        )
        if operator_takes(pod.owner_uid, record.kuberay_uid)
        else pod
        for pod in pods
    ]


def refuse_other_finalizers(metadata: Json) -> None:
    others = [name for name in metadata.get("finalizers", ()) if name != _REDIS_FINALIZER]
    if others or "deletionTimestamp" in metadata:
        why = f"has the finalizer {listed(others)}" if others else "is being deleted"
        raise RayOpsError(
            f"RayCluster {metadata['name']} {why}, and the operator deletes the Pods of a RayCluster that lingers "
            f"after its deletion. {'Remove that finalizer' if others else 'Wait until it is gone'}, then run again."
        )


class TakeOver(Step):
    def describe(self, kind: ClusterKind, preview: Preview) -> None:
        context, record, log = kind.context, kind.record, ActionLog()
        takeover = Takeover(context.client, record)
        takeover.preview(log)
        context.log.extend(log)
        deletions = [diff_line(action) for action in log.to_json() if action["verb"] == "delete"]
        lines = [f"~ {title} gets the owner {record.ref.kind} {record.ref.name}" for title in takeover.changing_owner()]
        context.diff += "".join(f"{line}\n" for line in [*lines, *deletions])

    def apply(self, kind: ClusterKind) -> Wait:
        writer = kind.lock()
        if kind.read() and kind.record.state.takeover:
            kind.store(Takeover(kind.client, kind.record).run(writer, kind.context.log))
        kind.context.pods(kind.record.name).refresh()
        return Wait()


class Takeover:
    def __init__(self, client: Client, record: ClusterRecord) -> None:
        """Reads what is left to do. Every step can be repeated."""
        self._record = record
        self._uid = record.state.takeover["uid"]
        self._client = client
        self._desired = {Ref.of(obj): obj for obj in desired_objects(record)}
        self._generated = read_objects(client, self._desired, forbidden=set())
        self._objects = {
            **{ref: obj for ref, obj in self._generated.items() if self._is_still_theirs(obj["metadata"])},
            **read_dependents(client, self._uid, self._desired),
        }
        selector = f"{CLUSTER}={record.name},{RAY_NODES}"
        pods = client.list_all(POD, lambda pod: {"metadata": _trimmed(pod["metadata"])}, labelSelector=selector)[0]
        self._pods = [pod for pod in pods if is_being_taken(record, pod["metadata"])]

    def changing_owner(self) -> list[str]:
        pods = sorted(f"Pod {pod['metadata']['name']}" for pod in self._pods)
        return [*pods, *(f"{ref.kind} {ref.name}" for ref in self._objects)]

    def preview(self, log: ActionLog) -> None:
        """Has the server try each kind of write."""
        trial, owner = self._client.dry_run(), self._record.ref.as_owner(self._uid)
        for pod in self._pods[:1]:
            self._take_pod(trial, pod, owner, ActionLog())
        for pod in self._pods:
            _log_pod(log, pod)
        self._take_objects(trial, owner, log)
        self._delete_raycluster(trial, log)

    def run(self, writer: Client, log: ActionLog) -> ClusterRecord:
        """Returns the record as it is to be stored."""
        record, owner = self._record, self._record.owner_reference()
        in_parallel(lambda pod: self._take_pod(writer, pod, record.pod_owners()[0], log), self._pods)
        self._take_objects(writer, owner, log)
        self._delete_raycluster(writer, log)
        # An object that is listed and missing counts as lost. A token that Ray asks for is then read from the head.
        missing = [ref for ref in record.state.objects if ref.kind == "Secret" and auth_mode(record.spec) == "token"]
        return record.with_state(takeover={}, objects=tuple(dict.fromkeys([*self._generated, *missing])))

    def _is_still_theirs(self, metadata: Json) -> bool:
        return is_being_taken(self._record, metadata) and not self._record.owns(metadata)

    def _take_pod(self, client: Client, pod: Json, owner: Json, log: ActionLog) -> None:
        metadata, group = pod["metadata"], pod["metadata"]["labels"].get(GROUP, "")
        hosts = next((one.hosts for one in self._record.spec.groups if one.name == group), 1)
        has_replica = hosts > 1 and _revision(self._record, group) != MADE_BY_KUBERAY
        patch = {
            "uid": metadata["uid"],
            "labels": {MANAGED_BY: MANAGER, REVISION: _revision(self._record, group)},
            "annotations": {
                _SPEC_HASH: None,
                HOSTS: str(hosts) if has_replica else None,
                RAY_VERSION: self._record.state.takeover["ray_version"] or None,
            },
            "ownerReferences": owners_after(pod, self._uid, owner),
        }
        if client.patch(POD, metadata["name"], {"metadata": patch}):
            _log_pod(log, pod)

    def _take_objects(self, client: Client, owner: Json, log: ActionLog) -> None:
        for ref, obj in self._objects.items():
            is_retained = ref in self._desired and is_marked(self._desired[ref], RETAIN)
            change = (
                {"labels": self._record.labels(), "ownerReferences": None}
                if is_retained
                else {"ownerReferences": owners_after(obj, self._uid, owner)}
            )
            client.patch(resource_of(client, ref), ref.name, {"metadata": {"uid": obj["metadata"]["uid"], **change}})
            log.add("update", ref.kind, TAKEN_OVER, ref.name)

    def _delete_raycluster(self, client: Client, log: ActionLog) -> None:
        """With any finalizer on it, even that of an orphaning delete, the operator would delete the Pods."""
        name = self._record.name
        live = self._client.get(RAY_CLUSTER, name)
        if not live or live["metadata"]["uid"] != self._uid:
            return
        refuse_other_finalizers(live["metadata"])
        if is_edited_since(self._record, live["metadata"]):
            raise RayOpsError(
                f"RayCluster {name} has been edited since its takeover began, and is kept so that the edit is not "
                "lost. Run the deploy again with adopt: true, which takes the edit in."
            )
        version = live["metadata"]["resourceVersion"]
        if live["metadata"].get("finalizers"):
            bare = client.patch(RAY_CLUSTER, name, {"metadata": {"resourceVersion": version, "finalizers": None}})
            version = (bare or live)["metadata"]["resourceVersion"]
        # If the operator has put its finalizer back meanwhile, this is a conflict, and the next pass tries again.
        client.delete(RAY_CLUSTER, name, self._uid, version)
        log.add("delete", RAY_CLUSTER.kind, TAKEN_OVER, name)


def _revision(record: ClusterRecord, group: str) -> str:
    return str(record.state.takeover["revisions"].get(group, MADE_BY_KUBERAY))


def _trimmed(metadata: Json) -> Json:
    return {key: metadata[key] for key in ("name", "uid", "labels", "ownerReferences") if key in metadata}


def _log_pod(log: ActionLog, pod: Json) -> None:
    log.add("update", "Pod", TAKEN_OVER, pod["metadata"]["name"], pod["metadata"]["labels"].get(GROUP, ""))
