"""What Serve reports about one cluster, and what follows from it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from .._common.objects import Json
from .._common.words import listed
from .._manifest.rayservice.serve_config import application_name, canonical_text
from .pods import Pod, PodIndex

RUNNING, DEPLOY_FAILED = "RUNNING", "DEPLOY_FAILED"


class Node(NamedTuple):
    #: The Pod's name; empty on a Ray that does not report it.
    instance: str
    ip: str

    def is_pod(self, pod: Pod) -> bool:
        return self.instance == pod.name if self.instance else bool(self.ip) and self.ip == pod.ip


class Proxy(NamedTuple):
    actor_name: str
    #: Changes when the proxy restarts.
    actor_id: str


@dataclass(frozen=True)
class ServeState:
    #: Shaped like KubeRay's `applicationStatuses`.
    applications: dict[str, Json] = field(default_factory=dict)
    import_paths: dict[str, str] = field(default_factory=dict)
    #: None on a Ray that does not report it.
    config_id: str | None = None
    healthy_proxies: tuple[Node, ...] = ()
    replicas: tuple[Node, ...] = ()
    #: Those that take connections, or still have some.
    proxies: tuple[Proxy, ...] = ()

    def with_status(self, status: str) -> list[str]:
        return sorted(name for name, application in self.applications.items() if application["status"] == status)

    @property
    def all_run(self) -> bool:
        return self.with_status(RUNNING) == sorted(self.applications)

    @property
    def answers(self) -> bool:
        """Also while replicas are added or taken away."""
        return bool(self.applications) and (bool(self.replicas) or self.all_run)

    def has_healthy_proxy(self, pod: Pod) -> bool:
        return any(node.is_pod(pod) for node in self.healthy_proxies)


def config_id(config: Json) -> str:
    return hashlib.sha256(canonical_text(config).encode()).hexdigest()[:20]


def has_config(serve: ServeState, config: Json, last_sent: str | None) -> bool:
    wanted = {application_name(application): application["import_path"] for application in config["applications"]}
    # The id outlives an application that someone has deleted, so the names count too.
    if serve.applications.keys() - set(serve.with_status("DELETING")) != wanted.keys():
        return False
    if serve.config_id is not None:
        return serve.config_id == config_id(config)
    return last_sent == config_id(config) and all(serve.import_paths.get(name) == wanted[name] for name in wanted)


def head_takes_traffic(serve: ServeState, pods: PodIndex, *, excluded: bool, does_now: bool) -> bool:
    """A head that is newly excluded stays in until a worker can take over."""
    if not pods.head or not serve.has_healthy_proxy(pods.head):
        return False
    return not excluded or (does_now and not ready_workers(pods))


def ready_workers(pods: PodIndex) -> list[Pod]:
    return [pod for pod in pods if pod.ready and not pod.is_head]


def obstacle(serve: ServeState, pods: PodIndex, config: Json, *, head_excluded: bool) -> str:
    """Why the cluster cannot take traffic yet; empty if it can."""
    behind = [f"{name} is {item['status']}" for name, item in serve.applications.items() if item["status"] != RUNNING]
    if behind or not serve.applications:
        return f"application {listed(sorted(behind))}" if behind else "Serve lists no application"
    if not head_excluded and not (pods.head and pods.head.ray_ready and serve.has_healthy_proxy(pods.head)):
        return "the head's proxy is not healthy"
    if config.get("proxy_location") == "HeadOnly":
        # No worker takes requests, and one that an earlier release made is never Ready.
        return ""
    unready = [pod.name for pod in pods if not pod.ready and any(node.is_pod(pod) for node in serve.replicas)]
    if unready:
        return f"Pod {listed(sorted(unready), 3)} has a replica and is not Ready"
    return "the head is excluded and no worker is Ready" if head_excluded and not ready_workers(pods) else ""


def complaints(applications: dict[str, Json]) -> list[str]:
    """Serve's own words on what is not running."""
    lines = []
    for name, application in sorted(applications.items()):
        if application["status"] == RUNNING:
            continue
        lines.append(f"Application {name} is {application['status']}. {application.get('message', '')}".strip())
        lines += [
            f"Deployment {deployment} is {item['status']}. {item['message']}"
            for deployment, item in sorted(application["serveDeploymentStatuses"].items())
            if item.get("message") and item["status"] != "HEALTHY"
        ]
    return lines
