"""What one head's Ray knows. Its nodes are the cluster's Pods whose Ray container runs."""

import base64
import hashlib
import json
from collections import Counter
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.memory_kill import NEWER
from tests.support.stand_in_ray.jobs import JobApi, now_ms
from tests.support.stand_in_ray.serve import ServeApi, metrics_text, replica_name

LIMIT = 10_000
SERVE_PORT, METRICS_PORT = 8000, 8080
_VANISHED = {"exit_type": "SYSTEM_ERROR", "exit_detail": "Worker unexpectedly exits with a connection error code 2."}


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
        self.pod = pod["metadata"]["name"]
        self.token = _token(kube, pod)
        self.jobs = JobApi(ray, self.cluster, self.run_script)
        self.serve = ServeApi(ray, self.cluster)
        self._ray = ray
        self._kube = kube
        self._draining = set()
        self._ended = {"workers": [], "tasks": [], "actors": []}
        self._kernel_kills = Counter()

    def answer(self, method, url, headers, body, port=None, pod=None):
        """The status, and text or what is to be sent as JSON. `pod` is the one whose metrics are asked for."""
        path = urlsplit(url).path
        if port == SERVE_PORT:
            return (200, "success") if path == "/-/healthz" else self._ray.application(self, method, url, headers, body)
        if path == "/drain":
            return 200, self._drain(json.loads(body))
        if path == "/kill":
            return 200, self._kill(*json.loads(body))
        if path == "/kills":
            return 200, str(self._kernel_kills[json.loads(body)])
        if path == "/limit":
            return 200, self.serve.limit(*json.loads(body))
        if path == "/api/authentication_mode":
            return 200, {"authentication_mode": "token" if self.token else "disabled"}
        given = headers.get("Authorization") or headers.get("X-Ray-Authorization")
        if bool(given) != bool(self.token):
            return 401, "Unauthorized"
        if given and given != f"Bearer {self.token}":
            return 403, "Forbidden: Invalid authentication token"
        if port == METRICS_PORT:
            return 200, metrics_text(self._ray.counters(pod or self.pod))
        if about_jobs := self.jobs.answer(method, url, body, self._live_nodes):
            return about_jobs
        match [unquote(part) for part in path.split("/")[1:]]:
            case ["api", "serve", "applications", ""]:
                return self.serve.put(body) if method == "PUT" else (200, self.serve.details(self._live_nodes()))
            case ["api", "version"]:
                return 200, {"ray_version": self._ray.version}
            case ["api", "v0", "cluster_metadata"]:
                return 200, {"data": {"rayVersion": self._ray.version, "pythonVersion": "3.11.2"}}
            case ["nodes"]:
                nodes = self._nodes()
                used = {node.id: self._resources(node) for node in nodes if not node.is_dead}
                return 200, {"result": True, "data": {"summary": [*map(_summary, nodes)], "nodeLogicalResources": used}}
            case ["api", "v0", "tasks" | "actors" | "placement_groups" | "nodes" | "workers" as kind]:
                return 200, {"result": True, "data": {"result": self._listing(kind, parse_qs(urlsplit(url).query))}}
        return 404, "404: Not Found"

    def limited_proxies(self):
        """The Pods whose proxy ends kept-alive connections."""
        return {node.pod for node in self._live_nodes() if any(node.id in actor for actor in self.serve.limited)}

    def takes_work(self, pod):
        return any(node.pod == pod and not node.is_draining for node in self._nodes())

    def kill_process(self, pod, by):
        """`by` is "kernel" or "ray", for memory, or "signal"."""
        node = next(node.id for node in self._live_nodes() if node.pod == pod)
        how = {"exit_type": "NODE_OUT_OF_MEMORY", "exit_detail": NEWER} if by == "ray" else _VANISHED
        self._ended["workers"].append({"node_id": node, "end_time_ms": now_ms(), **how})
        self._kernel_kills[node] += by == "kernel"

    def fail_task(self, job, name, error_type, error):
        row = {"job_id": job.driver_id, "state": "FAILED", "name": name, "end_time_ms": now_ms()}
        self._ended["tasks"].append({**row, "error_type": error_type, "error_message": error})

    def run_script(self, given):
        """What the product's scripts do in the head, and print."""
        if "count_kills_on" in given:
            return json.dumps({node: self._kernel_kills[node] for node in given["count_kills_on"]}) + "\n"
        refusals = {}
        for proxy in given.get("proxies", ()):
            self.serve.limit(proxy, given["seconds"])
        for node, asked in given.get("nodes", {}).items():
            for reason in ("IDLE_TERMINATION", "PREEMPTION")[: 1 + asked["may_preempt"]]:
                refusals[node] = self._drain({"--node-id": node, "--reason": f"DRAIN_NODE_REASON_{reason}"})
                if not refusals[node]:
                    for actor in asked["ends"]:
                        self._kill(*actor)
                    break
        return f"started\n{json.dumps(refusals)}\n"

    def _listing(self, kind, query):
        filters = dict(zip(query["filter_keys"], query["filter_values"], strict=True))
        if kind == "workers" or "job_id" in filters:
            rows = [row for row in self._ended[kind] if filters.items() <= row.items()]
            return {"total": len(rows), "num_after_truncation": len(rows), "num_filtered": len(rows), "result": rows}
        found = self._listed_nodes(filters.get("node_name")) if kind == "nodes" else self._work(kind)
        # GCS filters only actors, and only by `=`. Otherwise it gives its first rows, and those are of the ended.
        is_filtered = kind == "actors" and query["filter_predicates"] == ["="]
        total = len(found) + self._ray.ended.get(kind, 0)
        is_cut = total > LIMIT and not is_filtered
        found = [] if is_cut or (is_filtered and filters["state"] != "ALIVE") else found
        return {
            "total": total,
            "num_after_truncation": LIMIT if is_cut else total,
            "num_filtered": len(found),
            "result": found,
        }

    def _listed_nodes(self, address):
        nodes = [node for node in self._live_nodes() if address in (None, node.ip)]
        return [{"node_id": node.id, "resources_total": {} if node.is_head else {"CPU": 1.0}} for node in nodes]

    def _nodes(self):
        nodes = []
        for pod in self._kube.list("pods", f"ray.io/cluster={self.cluster},ray.io/node-type"):
            if process := ray_process(pod):
                metadata, node_id = pod["metadata"], hashlib.sha224(process.encode()).hexdigest()
                is_head, is_draining = metadata["labels"]["ray.io/node-type"] == "head", node_id in self._draining
                where = (metadata["name"], pod["status"]["podIP"], metadata["creationTimestamp"])
                nodes.append(Node(node_id, *where, is_head, is_draining, is_dead=False))
        serving = self.serve.replicas(nodes).values() if nodes else ()
        return [
            node._replace(is_dead=node.is_draining and not self._ray.work.get(node.pod) and node not in serving)
            for node in nodes
        ]

    def _live_nodes(self):
        return [node for node in self._nodes() if not node.is_dead]

    def _resources(self, node):
        """Each worker has one CPU, and any work takes it."""
        kinds = [kind for kind, *_ in self._ray.work.get(node.pod, [])]
        reserved = " (0.0 used of 0.5 reserved in placement groups)" * ("placement_groups" in kinds)
        cpu = [] if node.is_head else [f"{float(bool(kinds))}/1.0 CPU{reserved}"]
        return "\n".join([*cpu, "0B/1.00GiB memory"])

    def _work(self, kind):
        nodes = self._live_nodes()
        found = [
            _entry(kind, name, node, namespace)
            for node in nodes
            for of_kind, name, namespace in self._ray.work.get(node.pod, [])
            if of_kind == kind
        ]
        if kind == "actors" and self.serve.has_started:
            found.append(_entry(kind, "SERVE_CONTROLLER_ACTOR", next(node for node in nodes if node.is_head), "serve"))
            for application, node in self.serve.replicas(nodes).items():
                replica = _entry(kind, replica_name(application, node), node, "serve")
                needs = {"required_resources": {"CPU": self._ray.replica_cpus}}
                found.append({**replica, **needs, "class_name": f"ServeReplica:{application}:Model"})
        return found

    def _kill(self, namespace, name):
        if name.startswith("SERVE_REPLICA::"):
            self.serve.end_replica(name.partition("::")[2].partition("#")[0])
        for pod, work in list(self._ray.work.items()):
            self._ray.work[pod] = [one for one in work if one != ("actors", name, namespace)]
        return ""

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


def _entry(kind, name, node, namespace):
    fields = {
        "tasks": {"type": "NORMAL_TASK", "state": "RUNNING", "node_id": node.id},
        "actors": {"class_name": name.title(), "state": "ALIVE", "ray_namespace": namespace, "node_id": node.id},
        "placement_groups": {"state": "CREATED", "bundles": [{"node_id": node.id}]},
    }
    return {f"{kind[:-1]}_id": f"{name} {node.pod}".encode().hex(), "name": name, **fields[kind]}


def _token(kube, pod):
    variables = {variable["name"]: variable for variable in pod["spec"]["containers"][0].get("env", [])}
    token = variables.get("RAY_AUTH_TOKEN", {})
    if variables.get("RAY_AUTH_MODE", {}).get("value") == "disabled":
        return ""
    if source := token.get("valueFrom", {}).get("secretKeyRef"):
        return base64.b64decode(kube.get("secrets", source["name"])["data"][source["key"]]).decode().strip()
    return token.get("value", "")
