"""What one head's Ray knows. Its nodes are the cluster's Pods whose Ray container runs."""

import base64
import hashlib
import json
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.stand_in_ray.jobs import JobApi
from tests.support.stand_in_ray.serve import ServeApi


class Node(NamedTuple):
    id: str
    pod: str
    ip: str
    created: str
    is_head: bool
    is_draining: bool
    is_dead: bool


class Drain(NamedTuple):
    pod: str
    #: IDLE_TERMINATION or PREEMPTION.
    reason: str
    accepted: bool


def ray_process(pod):
    """Tells one start of a Pod's Ray container from another. None unless it runs."""
    statuses = {status["name"]: status for status in pod["status"].get("containerStatuses", [])}
    status = statuses.get(pod["spec"]["containers"][0]["name"], {})
    return f"{pod['metadata']['uid']}/{status['restartCount']}" if "running" in status.get("state", {}) else None


class Head:
    def __init__(self, ray, kube, pod):
        self.cluster = pod["metadata"]["labels"]["ray.io/cluster"]
        self.token = _token(kube, pod)
        self.jobs = JobApi(ray, self.cluster)
        self.serve = ServeApi(ray, self.cluster)
        self._ray = ray
        self._kube = kube
        self._draining = set()

    def answer(self, method, url, headers, body):
        """The status, and text or what is to be sent as JSON."""
        path = urlsplit(url).path
        if path == "/drain":
            return 200, self._drain(json.loads(body))
        if path == "/api/authentication_mode":
            return 200, {"authentication_mode": "token" if self.token else "disabled"}
        given = headers.get("Authorization") or headers.get("X-Ray-Authorization")
        if bool(given) != bool(self.token):
            return 401, "Unauthorized"
        if given and given != f"Bearer {self.token}":
            return 403, "Forbidden: Invalid authentication token"
        if about_jobs := self.jobs.answer(method, url, body, self._live_nodes):
            return about_jobs
        match [unquote(part) for part in path.split("/")[1:]]:
            case ["api", "serve", "applications", ""]:
                return self.serve.put(body) if method == "PUT" else (200, self.serve.details(self._live_nodes()))
            case ["nodes"]:
                nodes = self._nodes()
                used = {node.id: self._resources(node) for node in nodes if not node.is_dead}
                return 200, {"result": True, "data": {"summary": [*map(_summary, nodes)], "nodeLogicalResources": used}}
            case ["api", "v0", "tasks" | "actors" | "placement_groups" | "nodes" as kind]:
                found = self._at_address(url) if kind == "nodes" else self._work(kind)
                counts = dict.fromkeys(("total", "num_after_truncation", "num_filtered"), len(found))
                return 200, {"result": True, "data": {"result": {**counts, "result": found}}}
        return 404, "404: Not Found"

    def _at_address(self, url):
        query = parse_qs(urlsplit(url).query)
        filters = dict(zip(query["filter_keys"], query["filter_values"], strict=True))
        return [{"node_id": node.id} for node in self._nodes(filters["node_name"]) if not node.is_dead]

    def _nodes(self, address=None):
        nodes = []
        for pod in self._kube.list("pods", f"ray.io/cluster={self.cluster},ray.io/node-type"):
            if address in (None, pod["status"].get("podIP")) and (process := ray_process(pod)):
                metadata, node_id = pod["metadata"], hashlib.sha224(process.encode()).hexdigest()
                is_head, is_draining = metadata["labels"]["ray.io/node-type"] == "head", node_id in self._draining
                is_dead = is_draining and not self._ray.work.get(metadata["name"])
                where = (metadata["name"], pod["status"]["podIP"], metadata["creationTimestamp"])
                nodes.append(Node(node_id, *where, is_head, is_draining, is_dead))
        return nodes

    def _live_nodes(self):
        return [node for node in self._nodes() if not node.is_dead]

    def _resources(self, node):
        """Each worker has one CPU, and any work takes it."""
        cpu = [] if node.is_head else [f"{float(bool(self._ray.work.get(node.pod)))}/1.0 CPU"]
        return "\n".join([*cpu, "0B/1.00GiB memory"])

    def _work(self, kind):
        nodes = self._live_nodes()
        found = [
            _entry(kind, name, node)
            for node in nodes
            for of_kind, name in self._ray.work.get(node.pod, [])
            if of_kind == kind
        ]
        for application, node in self.serve.replicas(nodes).items() if kind == "actors" else ():
            replica = _entry(kind, f"SERVE_REPLICA::{application}#Model#a", node)
            found.append({**replica, "class_name": f"ServeReplica:{application}:Model", "ray_namespace": "serve"})
        return found

    def _drain(self, options):
        """Why Ray refuses, if it does."""
        nodes, reason = self._live_nodes(), options["--reason"].removeprefix("DRAIN_NODE_REASON_")
        node = next((node for node in nodes if node.id == options["--node-id"]), None)
        if not node:
            return "The node is not alive"
        is_busy = self._ray.work.get(node.pod) or node in self.serve.replicas(nodes).values()
        accepted = reason == "PREEMPTION" or not is_busy
        self._ray.drains.append(Drain(node.pod, reason, accepted))
        if not accepted:
            return "The drain request is not accepted: The node to be idle terminated is no longer idle."
        self._draining.add(node.id)
        return ""


def _summary(node):
    state = "DEAD" if node.is_dead else "ALIVE"
    where = {"instanceId": node.pod, "nodeName": node.ip}
    return {"raylet": {"nodeId": node.id, "state": state, "isHeadNode": node.is_head, **where}}


def _entry(kind, name, node):
    fields = {
        "tasks": {"type": "NORMAL_TASK", "state": "RUNNING", "node_id": node.id},
        "actors": {"class_name": name.title(), "state": "ALIVE", "ray_namespace": "default", "node_id": node.id},
        "placement_groups": {"state": "CREATED", "bundles": [{"node_id": node.id}]},
    }
    return {f"{kind[:-1]}_id": name.encode().hex(), "name": name, **fields[kind]}


def _token(kube, pod):
    variables = {variable["name"]: variable for variable in pod["spec"]["containers"][0].get("env", [])}
    token = variables.get("RAY_AUTH_TOKEN", {})
    if variables.get("RAY_AUTH_MODE", {}).get("value") == "disabled":
        return ""
    if source := token.get("valueFrom", {}).get("secretKeyRef"):
        return base64.b64decode(kube.get("secrets", source["name"])["data"][source["key"]]).decode().strip()
    return token.get("value", "")
