"""Serve's REST API. Each application has one deployment with one replica."""

import json
from typing import NamedTuple

_DEPLOYMENT_STATUS = {"RUNNING": "HEALTHY", "DEPLOYING": "UPDATING"}


class SentConfig(NamedTuple):
    cluster: str
    config: dict


class ServeApi:
    def __init__(self, ray, cluster):
        self._ray = ray
        self._cluster = cluster
        self._config = {}
        self._proxy_location = None
        #: By name: the config, the status and the message.
        self._applications = {}
        #: By application, the id of its replica's node.
        self._places = {}
        #: The actors of the proxies that end kept-alive connections.
        self.limited = set()

    @property
    def is_running(self):
        return {status for _, status, _ in self._applications.values()} == {"RUNNING"}

    @property
    def config(self):
        return self._config

    def limit(self, proxy, seconds):
        (self.limited.add if seconds else self.limited.discard)(proxy)
        return ""

    def put(self, body):
        config = json.loads(body)
        applications = config.get("applications")
        if not isinstance(applications, list) or not all("import_path" in item for item in applications):
            return 400, "1 validation error for ServeDeploySchema: Field required"
        self._ray.serve_configs.append(SentConfig(self._cluster, config))
        self._config = config
        self._proxy_location = self._proxy_location or config.get("proxy_location", "EveryNode")
        before, self._applications = self._applications, {}
        for item in applications:
            name = item.get("name", "default")
            is_unchanged = before.get(name) == (item, "RUNNING", "")
            self._applications[name] = before[name] if is_unchanged else (item, *self._ray.loading_outcome)
        return 200, ""

    def end_loading(self, status, message):
        for name, (item, current, _) in self._applications.items():
            if current == "DEPLOYING":
                self._applications[name] = (item, status, message)

    @property
    def has_started(self):
        return bool(self._proxy_location)

    def replicas(self, nodes):
        """The node of each running application's replica: a worker, or the head while there is none."""
        by_id = {node.id: node for node in nodes}
        free = [node for node in nodes if not node.is_head and not node.is_draining]
        moves = tuple(map(int, self._ray.version.split("."))) >= (2, 60)
        for name in self._applications:
            node = by_id.get(self._places.get(name))
            if not node or node.is_head or (node.is_draining and moves and free):
                self._places[name] = min(free or nodes, key=lambda node: (not node.is_head, node.created, node.pod)).id
        running = (name for name, (_, status, _) in self._applications.items() if status == "RUNNING")
        return {name: by_id[self._places[name]] for name in running}

    def end_replica(self, application):
        self._places.pop(application, None)

    def details(self, nodes):
        replicas = self.replicas(nodes)
        with_proxy = {"EveryNode": nodes, "HeadOnly": [node for node in nodes if node.is_head]}
        return {
            "applied_config_id": self._config.get("config_id"),
            "proxies": {
                node.id: {
                    "status": "DRAINING" if node.is_draining else "HEALTHY",
                    "actor_name": f"SERVE_PROXY_ACTOR-{node.id}",
                    "actor_id": node.id[:32],
                    **_place(node),
                }
                for node in with_proxy.get(self._proxy_location, [])
            },
            "applications": {
                name: {
                    "name": name,
                    "status": status,
                    "message": message,
                    "source": "declarative",
                    "deployed_app_config": item,
                    "deployments": {
                        "Model": {
                            "status": _DEPLOYMENT_STATUS.get(status, status),
                            "message": "",
                            "replicas": [_replica(name, replicas[name])] if name in replicas else [],
                        }
                    },
                }
                for name, (item, status, message) in self._applications.items()
            },
        }


def _place(node):
    return {"node_id": node.id, "node_ip": node.ip, "node_instance_id": node.pod}


def replica_name(application, node):
    return f"SERVE_REPLICA::{application}#Model#{node.id[:8]}"


def _replica(application, node):
    return {"state": "RUNNING", "actor_name": replica_name(application, node), **_place(node)}


def metrics_text(answers):
    """Of one proxy. `answers` has the count and the milliseconds by application and status."""
    lines = ["# TYPE ray_serve_num_http_requests_total counter"]
    for (application, status), (count, milliseconds) in answers.items():
        labels = f'{{application="{application}",method="GET",route="/",status_code="{status}"}}'
        lines.append(f"ray_serve_num_http_requests_total{labels} {float(count)}")
        lines.append(f"ray_serve_http_request_latency_ms_sum{labels} {float(milliseconds)}")
    return "\n".join([*lines, ""])
