"""Which Pods are on nodes that would not take them now. The keeper knows only where it may read nodes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable

from .._common.objects import Json
from .._kube.client import Client
from .._kube.resources import NODE
from .._ray.pods import Pod
from .informer import Informer

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
#: Taints that only mirror a node's health. They often pass, and otherwise the kubelet or a controller evicts.
_CONDITIONS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
#: Most keepers never get the right, and each try is a refusal in the audit log.
_RETRY_SECONDS = 60.0


class ClosedNodes:
    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self._client = client
        self._on_change = on_change
        #: By the name of each node that has some.
        self._taints: dict[str, list[Json]] = {}
        self.informer = Informer(client, NODE, self._list, self._on_node, retry_seconds=_RETRY_SECONDS)

    def holding(self, pods: Iterable[Pod]) -> frozenset[str] | None:
        """Their UIDs; None while the nodes are not known."""
        if not self.informer.synced.is_set():
            return None
        taints = self._taints
        return frozenset(pod.uid for pod in pods if pod.node in taints and not tolerates(pod, taints[pod.node]))

    def _list(self) -> str:
        nodes, version = self._client.list_all(NODE, lambda raw: (raw["metadata"]["name"], closing_taints(raw)))
        self._set(dict(nodes))
        return version

    def _on_node(self, kind: str, raw: Json) -> None:
        self._set({**self._taints, raw["metadata"]["name"]: [] if kind == "DELETED" else closing_taints(raw)})

    def _set(self, taints: dict[str, list[Json]]) -> None:
        before, self._taints = self._taints, {name: found for name, found in taints.items() if found}
        if self._taints != before:
            self._on_change()


def closing_taints(node: Json) -> list[Json]:
    spec = node.get("spec") or {}
    taints = [
        taint
        for taint in spec.get("taints") or ()
        if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(_CONDITIONS)
    ]
    return [_CORDON, *taints] if spec.get("unschedulable") else taints


def tolerates(pod: Pod, taints: Iterable[Json]) -> bool:
    tolerations = json.loads(pod.tolerations)
    return all(any(_matches(toleration, taint) for toleration in tolerations) for taint in taints)


def _matches(toleration: Json, taint: Json) -> bool:
    is_about_it = all(toleration.get(field) in (None, "", taint[field]) for field in ("key", "effect"))
    is_equal = toleration.get("value", "") == taint.get("value", "")
    return is_about_it and (is_equal or toleration.get("operator", "Equal") != "Equal")
