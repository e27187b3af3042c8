"""Reads a cluster: a list for each pass that may act, a watch in between."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Iterable, Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._kube.client import Client
from ..._kube.errors import ApiError
from ..._kube.parallel import in_parallel
from ..._kube.resources import POD, Resource
from ..._kube.watch import Watch
from ..._ray.pods import Pod, PodIndex, read_pod
from ..._render.labels import CLUSTER, NODE_TYPE
from ..._store.raycluster import Record
from .snapshot import Snapshot

#: A watch that stalls looks like a quiet one, so after this long the Pods are listed again.
_QUIET_SECONDS = 40.0
RAY_NODES = f"{NODE_TYPE} in (head,worker)"


def no_such_cluster(client: Client, name: str) -> RayOpsError:
    return RayOpsError(
        f"There is no RayCluster {name} in namespace {client.namespace}. "
        "Check the name and the namespace, or deploy it from a manifest first."
    )


def needs_admin(client: Client, ref: Ref) -> RayOpsError:
    return RayOpsError(
        f"Autoscaling and the keeper need {ref.kind} {ref.name}, and these credentials may not manage Roles in "
        f"namespace {client.namespace}. Use the namespace's admin role, or name ServiceAccounts made beforehand: "
        "the head's serviceAccountName for the autoscaler, and keeper_service_account for the keeper."
    )


def resource_of(client: Client, ref: Ref) -> Resource:
    resource = client.resource(ref.api_version, ref.kind)
    if resource is None:
        raise RayOpsError(
            f"{ref.kind} {ref.name} needs the API {ref.api_version}, and this Kubernetes cluster does not serve "
            f"that kind. Install the software that brings its CRD, or take that feature out of the manifest."
        )
    return resource


def read_objects(
    client: Client, wanted: Iterable[Ref], earlier: Iterable[Ref] = (), forbidden: set[Ref] | None = None
) -> dict[Ref, Json]:
    """`earlier` are objects that an earlier spec made; their kind may have been uninstalled since.

    Roles that the caller may not read are added to `forbidden`, if given, since `edit` has no right to them.
    """
    refs = {ref: resource_of(client, ref) for ref in wanted}
    for ref in earlier:
        resource = client.resource(ref.api_version, ref.kind)
        if resource:
            refs[ref] = resource

    def read(ref: Ref) -> Json | None:
        try:
            return client.get(refs[ref], ref.name)
        except ApiError as error:
            if forbidden is None or not error.is_permission or ref.kind not in ("Role", "RoleBinding"):
                raise
            forbidden.add(ref)
            return None

    return {ref: live for ref, live in zip(refs, in_parallel(read, list(refs))) if live}


def snapshot_of(record: Record, pods: Iterable[Pod], objects: dict[Ref, Json]) -> Snapshot:
    own: list[Pod] = []
    strangers: list[Pod] = []
    for pod in pods:
        (own if record.uid and pod.owner_uid == record.uid else strangers).append(pod)
    return Snapshot(record, PodIndex.of(own), objects, tuple(strangers), time.time())


def is_newer(version: str, than: str) -> bool:
    """resourceVersions of one kind are ordered integers; were they not, every event would count as new."""
    return not (version.isdigit() and than.isdigit()) or int(version) > int(than)


class PodCache:
    """The Pods that carry one cluster's labels."""

    def __init__(self, client: Client, cluster: str) -> None:
        self.pods: dict[str, Pod] = {}
        self._client = client
        self._selector = f"{CLUSTER}={cluster},{RAY_NODES}"
        self._listed_at = ""
        self._heard = 0.0
        self._events: queue.SimpleQueue[tuple[str, Pod] | None] = queue.SimpleQueue()
        self._watch: Watch | None = None

    def refresh(self) -> None:
        pods, self._listed_at = self._client.list_all(POD, read_pod, labelSelector=self._selector)
        self.pods, self._heard = {pod.uid: pod for pod in pods}, time.monotonic()

    def wait(self, timeout: float) -> None:
        """Returns after the next change, or after `timeout`."""
        if time.monotonic() - self._heard > _QUIET_SECONDS:
            self.close()
            self.refresh()
        if not self._watch:
            self._watch = Watch(
                self._client,
                POD,
                self._listed_at,
                lambda kind, pod: self._events.put((kind, read_pod(pod))),
                lambda: self._events.put(None),
                labelSelector=self._selector,
            )
        with contextlib.suppress(queue.Empty):
            events = [self._events.get(timeout=max(timeout, 0.01))]
            # Changes come in bursts, and a pass costs more the more Pods there are.
            time.sleep(0.05 + len(self.pods) / 4000)
            events += [self._events.get() for _ in range(self._events.qsize())]
            self._heard = time.monotonic()
            self._absorb(events)

    def close(self) -> None:
        if self._watch:
            self._watch.stop()
        self._watch = None

    def _absorb(self, events: Sequence[tuple[str, Pod] | None]) -> None:
        for event in events:
            if event is None:
                self.close()
                self.refresh()
                continue
            kind, pod = event
            known = self.pods.get(pod.uid)
            if kind == "DELETED":
                self.pods.pop(pod.uid, None)
            elif is_newer(pod.resource_version, known.resource_version if known else self._listed_at):
                self.pods[pod.uid] = pod
