"""Gathers what is known about a cluster, however broken, into one archive with no secret in it."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kube.client import Client
from .._kube.parallel import in_parallel
from .._kube.resources import EVENT, POD
from .._ray.pods import Pod, read_pod
from .._render.labels import CLUSTER
from .._store.placeholders import credentials_in
from .._store.raycluster import ClusterRecord
from .archive import Archive, WriteFailed, new_archive
from .container_log import read_log_end
from .pod_secrets import PodSecrets
from .ray_log_folder import read_log_folder
from .work_secrets import add_secrets_of_its_work

_SECONDS = 300.0
_SECONDS_FOR_A_FOLDER = 90.0
_MOST_BYTES = 512 * 2**20
_LOG_LINES = 20_000
#: Fewer than for other requests, as each holds megabytes.
_PODS_AT_ONCE = 4
_SECRETS_UNREAD = (
    "Some Secrets of these Pods could not be read, so only text that looks like a credential is hidden. "
    "Read the bundle before you share it, or collect it with the edit role."
)


class Bundle:
    def __init__(
        self, client: Client, name: str, read_cluster: Callable[[], ClusterRecord | None], secrets: Iterable[str] = ()
    ) -> None:
        """Reads the cluster and its Pods, and fails only if it has neither and could not look for one of them."""
        self._client = client
        self._name = name
        self._deadline = time.monotonic() + _SECONDS
        self._gaps: list[str] = []
        self._slots = threading.Semaphore(_PODS_AT_ONCE)
        self._record: ClusterRecord | None = None
        self._pods: list[Json] = []
        with self._noting("cluster.json"):
            self._record = read_cluster()
        with self._noting("pods"):
            labelled = client.list_all(POD, _without_managed_fields, labelSelector=f"{CLUSTER}={name}")[0]
            self._pods = [pod for pod in labelled if not self._record or self._record.owns(pod["metadata"])]
        if self.is_empty and self._gaps:
            raise RayOpsError(self._gaps[0].partition(": ")[2])
        if not self._record and not self._gaps:
            self._gaps.append("cluster.json: the cluster has no record")
        self._secrets = PodSecrets(client, self._pods)
        self._secrets.add([*secrets, *(credentials_in(self._record) if self._record else ())])
        with self._noting("the credentials of its jobs and services, which its logs may show"):
            add_secrets_of_its_work(self._secrets, client, name)

    @property
    def is_empty(self) -> bool:
        return not self._record and not self._pods

    @property
    def warnings(self) -> list[str]:
        return [_SECRETS_UNREAD] if self._secrets.unread else []

    def write(self, path: Path, option: str = "dest") -> list[str]:
        """Returns what could not be collected."""
        # Where a limit is reached, the head and the Pods in trouble are already in.
        pods = sorted(map(read_pod, self._pods), key=lambda pod: (not pod.is_head, pod.ready, pod.name))
        try:
            with new_archive(path, self._name) as archive:
                if self._record:
                    self._add_object(archive, "cluster.json", self._record.as_object())
                for pod in self._pods:
                    self._add_object(archive, f"pods/{pod['metadata']['name']}/pod.json", pod)
                with self._noting("events.json"):
                    self._add_object(archive, "events.json", self._events())
                in_parallel(lambda pod: self._add_logs(archive, pod), pods)
                gaps = [self._secrets.hide_in_text(gap) for gap in sorted(self._gaps)]
                archive.add("not-collected.txt", "".join(f"{gap}\n" for gap in gaps))
        except WriteFailed as error:
            raise RayOpsError(f"Cannot write {path}: {error}. Give a {option} that can be written to.") from error
        return gaps

    def _events(self) -> list[Json]:
        uids = {pod["metadata"]["uid"] for pod in self._pods} | ({self._record.uid} if self._record else set())

        def if_own(event: Json) -> Json | None:
            return _without_managed_fields(event) if event.get("involvedObject", {}).get("uid") in uids else None

        events = filter(None, self._client.list_all(EVENT, if_own)[0])
        return sorted(events, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")

    def _add_logs(self, archive: Archive, pod: Pod) -> None:
        folder = f"pods/{pod.name}"
        with self._slots:
            for container in pod.containers:
                has_ended_before = container.last_exit_code is not None
                # The current log of a waiting container is its previous one, or there is none.
                for previous in [False] * (container.state != "waiting") + [True] * has_ended_before:
                    name = f"{folder}/{container.name}{'.previous' if previous else ''}.log"
                    with self._noting(name):
                        self._check_limits(archive)
                        log = read_log_end(self._client, pod.name, container.name, previous=previous, lines=_LOG_LINES)
                        self._add_text(archive, name, log)
            with self._noting(f"{folder}/ray"):
                if not pod.ray_running:
                    raise RayOpsError("its Ray container is not running")
                self._check_limits(archive)
                read_log_folder(
                    self._client,
                    pod.name,
                    pod.ray_container,
                    self._temp_dirs(pod),
                    min(_SECONDS_FOR_A_FOLDER, self._deadline - time.monotonic()),
                    lambda name, text: self._add_text(archive, f"{folder}/ray/{name}", text),
                )

    def _temp_dirs(self, pod: Pod) -> list[str]:
        """A worker with no temp-dir of its own uses the head's."""
        if not self._record:
            return []
        spec = self._record.spec
        groups = [*(group for group in spec.groups if group.name == pod.group), spec.head]
        return list(filter(None, (group.start_params.get("temp-dir", "").strip("'\"") for group in groups)))

    def _add_object(self, archive: Archive, name: str, value: Any) -> None:
        archive.add(name, json.dumps(self._secrets.hide_in_object(value), indent=2) + "\n")

    def _add_text(self, archive: Archive, name: str, text: str) -> None:
        self._check_limits(archive)
        archive.add(name, self._secrets.hide_in_text(text))

    def _check_limits(self, archive: Archive) -> None:
        if time.monotonic() > self._deadline:
            raise RayOpsError(f"the bundle has taken its {_SECONDS:.0f} s")
        if archive.size > _MOST_BYTES:
            raise RayOpsError(f"the bundle has reached its {_MOST_BYTES // 2**20} MiB")

    @contextlib.contextmanager
    def _noting(self, part: str) -> Iterator[None]:
        try:
            yield
        except RayOpsError as error:
            self._gaps.append(f"{part}: {error}")


def _without_managed_fields(obj: Json) -> Json:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}}
