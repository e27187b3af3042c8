"""The PodMonitor by which the Prometheus Operator scrapes a cluster's head and workers."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.monitoring import pod_monitor
from ..auth import token_variable
from ..labels import CLUSTER, GROUP, NODE_TYPE, cluster_labels, object_metadata


def render_pod_monitor(spec: ClusterSpec) -> Json | None:
    monitor = pod_monitor(spec)
    if monitor is None:
        return None
    endpoint: Json = {"port": "metrics", **{key: monitor[key] for key in ("interval",) if key in monitor}}
    secret = (token_variable(spec) or {}).get("valueFrom", {}).get("secretKeyRef")
    if secret:
        endpoint["authorization"] = {"type": "Bearer", "credentials": {key: secret[key] for key in ("name", "key")}}
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PodMonitor",
        "metadata": object_metadata(spec, spec.name, monitor.get("labels")),
        "spec": {
            "selector": {
                "matchLabels": cluster_labels(spec),
                "matchExpressions": [{"key": NODE_TYPE, "operator": "In", "values": ["head", "worker"]}],
            },
            "podTargetLabels": [CLUSTER, NODE_TYPE, GROUP],
            "podMetricsEndpoints": [endpoint],
        },
    }
