"""The `ray` inventory."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable

from ..module_utils._ansible.options import CONNECTION, connection_options
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import MANAGED_BY, MANAGER, Json
from ..module_utils._kube.client import Client
from ..module_utils._kube.connection import Connection
from ..module_utils._kube.credentials import connect
from ..module_utils._kube.resources import POD
from ..module_utils._kube.transport import Transport
from ..module_utils._ray.pod_cache import RAY_NODES
from ..module_utils._ray.pods import read_pod
from ..module_utils._render.labels import CLUSTER
from ..module_utils._store.kuberay import KUBERAY
from ..plugin_utils._kubectl import kubectl_variables
from ..plugin_utils._plain import plain

DOCUMENTATION = r"""
name: ray
short_description: Ray Pods as hosts, by cluster, role and worker group
version_added: 0.1.0
author: The rayops.k8s contributors
description:
  - Lists the Pods of this collection's clusters in which Ray's container runs. Each is the host C(POD.NAMESPACE).
  - The groups are C(ray), C(ray_heads), C(ray_workers), C(ray__NAMESPACE), C(ray__NAMESPACE__CLUSTER), and that name
    followed by C(__head), C(__workers) and C(__workers__GROUP). A hyphen becomes an underscore.
  - Hosts have the variables of the C(kubernetes.core.kubectl) connection, and C(ray_namespace),
    C(ray_cluster_name), C(ray_node_type), C(ray_group), C(ray_pod), C(ray_container), C(ray_image),
    C(ray_ready), C(ray_draining), C(ray_pod_ip), C(ray_kubernetes_node) and C(ray_labels).
  - KubeRay's Pods are listed too. C(ray_managed_by) is V(kuberay) for them, and V(rayops.k8s) for the others.
  - No token, password or inline kubeconfig is put in a host variable or in the cache.
  - The source is a file whose name ends in C(ray.yml) or C(ray.yaml). Namespaces and connection options in it may
    be templates.
options:
  plugin:
    description: Marks the file as a source for this plugin.
    type: str
    required: true
    choices: [rayops.k8s.ray]
  namespaces:
    description:
      - The namespaces to list, also as text with commas. The right to list Pods in each is enough.
      - Without this and O(namespace), the kubeconfig context's is listed, or else V(default).
    type: list
    elements: str
    default: []
  namespace:
    description: One namespace to list, besides those in O(namespaces).
    type: str
extends_documentation_fragment:
  - rayops.k8s.connection
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
"""

EXAMPLES = r"""
---
# ray.yml: the clusters in the current context's namespace
plugin: rayops.k8s.ray

---
# production.ray.yml: two namespaces, groups of your own, and a cache
plugin: rayops.k8s.ray
context: production
namespaces: [training, serving]
groups:
  unready: not ray_ready
keyed_groups:
  - key: ray_kubernetes_node
    prefix: node
cache: true
cache_plugin: ansible.builtin.jsonfile
cache_connection: ~/.cache/ray-inventory
cache_timeout: 60
"""

#: Raise it when a key of `_describe` changes, so that a cache from before is not read.
_CACHE_FORMAT = 2
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):  # type: ignore[misc]
    NAME = "rayops.k8s.ray"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("ray.yml", "ray.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        written = self._read_config_data(path)
        try:
            options = self._connection_options(written)
            connection = connect(options)
            for warning in connection.warnings:
                self.display.warning(warning)
            pods = self._pods(path, connection, self._namespaces(written, connection), may_reuse=cache)
        except RayOpsError as error:
            raise AnsibleParserError(str(error)) from None
        # These exist even with no Pods, so that a play for them is skipped without a warning.
        for group in ("ray_heads", "ray_workers"):
            self._nest("ray", group)
        reach = kubectl_variables(options, connection)
        for pod in pods:
            self._add(pod, reach)

    def _connection_options(self, written: Json) -> Json:
        """Not through get_option, which would make a boolean or a path of a template before it is filled in."""
        names = {*CONNECTION, *(alias for option in CONNECTION.values() for alias in option.get("aliases", ()))}
        given = {name: plain(self.templar.template(value)) for name, value in written.items() if name in names}
        given = {name: value for name, value in given.items() if value not in (None, "")}
        checked = ArgumentSpecValidator(CONNECTION).validate(given)
        if checked.error_messages:
            raise RayOpsError(f"{checked.error_messages[0]}. Correct it in the inventory file.")
        return connection_options(checked.validated_parameters)

    def _namespaces(self, written: Json, connection: Connection) -> list[str]:
        listed = plain(self.templar.template(written.get("namespaces"))) or []
        named = listed if isinstance(listed, list) else str(listed).replace(",", " ").split()
        named.extend(filter(None, [plain(self.templar.template(self.get_option("namespace")))]))
        for name in named:
            if not (isinstance(name, str) and _NAMESPACE.fullmatch(name)):
                raise RayOpsError(
                    f"The namespace {name!r} is not valid. Give text of lower-case letters, digits and '-', at most 63."
                )
        return sorted(set(named)) or [connection.namespace or "default"]

    def _pods(self, path: str, connection: Connection, namespaces: list[str], *, may_reuse: bool) -> list[Json]:
        if not self.get_option("cache"):
            return _list_pods(connection, namespaces)
        # The environment can point one file at another server, whose Pods these are not.
        scope = hashlib.sha256(json.dumps([_CACHE_FORMAT, connection.host, namespaces]).encode()).hexdigest()[:16]
        key = f"{self.get_cache_key(path)}_{scope}"
        pods: list[Json] | None = self.cache.get(key) if may_reuse else None
        if pods is None:
            pods = self.cache[key] = _list_pods(connection, namespaces)
        return pods

    def _add(self, pod: Json, reach: Json) -> None:
        host = self.inventory.add_host(f"{pod['ray_pod']}.{pod['ray_namespace']}")
        cluster = [pod["ray_namespace"], pod["ray_cluster_name"]]
        is_head = pod["ray_node_type"] == "head"
        place = [*cluster, "head"] if is_head else [*cluster, "workers", pod["ray_group"]]
        self._nest(*(_group_name(place[:depth]) for depth in range(len(place) + 1)))
        self.inventory.add_host(host, _group_name(place))
        self.inventory.add_host(host, "ray_heads" if is_head else "ray_workers")
        variables = {
            **pod,
            **reach,
            "ansible_kubectl_namespace": pod["ray_namespace"],
            "ansible_kubectl_pod": pod["ray_pod"],
            "ansible_kubectl_container": pod["ray_container"],
        }
        for name, value in variables.items():
            self.inventory.set_variable(host, name, value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, host, strict)

    def _nest(self, *groups: str) -> None:
        """Makes each group a child of the one before it."""
        for group in groups:
            self.inventory.add_group(group)
        for parent, child in zip(groups, groups[1:]):
            self.inventory.add_child(parent, child)


def _list_pods(connection: Connection, namespaces: list[str]) -> list[Json]:
    transport, selector = Transport(connection), f"{CLUSTER},{RAY_NODES}"
    listings = (Client(transport, name).list_all(POD, _describe, labelSelector=selector)[0] for name in namespaces)
    return [pod for listing in listings for pod in listing if pod]


def _describe(raw: Json) -> Json | None:
    """None if no command can run in it. Environments and annotations are left out: they may hold secrets."""
    pod = read_pod(raw)
    labels, owners = raw["metadata"]["labels"], raw["metadata"].get("ownerReferences", ())
    is_ours = labels.get(MANAGED_BY) == MANAGER
    is_kuberays = any(owner["kind"] == "RayCluster" for owner in owners)
    if pod.terminating or not pod.ray_running or not (is_ours or is_kuberays):
        return None
    return {
        "ray_namespace": raw["metadata"]["namespace"],
        "ray_cluster_name": pod.cluster,
        "ray_node_type": "head" if pod.is_head else "worker",
        "ray_group": pod.group,
        "ray_pod": pod.name,
        "ray_container": pod.ray_container,
        # Before ansible-core 2.19 a host variable is a template, and whoever may patch a Pod can write any text there.
        "ray_image": "" if "{" in pod.image else pod.image,
        "ray_ready": pod.ready,
        "ray_draining": bool(pod.drain),
        "ray_pod_ip": pod.ip,
        "ray_kubernetes_node": pod.node,
        "ray_labels": labels,
        "ray_managed_by": MANAGER if is_ours else KUBERAY,
    }


def _group_name(parts: list[str]) -> str:
    """No two lists give one name: only a lone hyphen becomes `_`, and other marks become X and their code."""
    escaped = (re.sub(r"--+|[^-a-zA-WYZ0-9]", lambda marks: _coded(marks[0]), part) for part in parts)
    return "__".join(["ray", *escaped]).replace("-", "_")


def _coded(marks: str) -> str:
    return "".join(f"X{ord(mark):02x}" for mark in marks)
