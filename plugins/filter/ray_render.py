"""The `ray_render` filter."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any, Callable

from ansible.errors import AnsibleFilterError
from ansible.utils.display import Display

from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ..module_utils._kinds.raycluster.edit.exposure import with_exposure_noted, with_guarded_dashboard
from ..module_utils._manifest.findings import Findings
from ..module_utils._manifest.kubernetes_schema import RESOURCES
from ..module_utils._manifest.load import load_manifest
from ..module_utils._manifest.raycluster.model import OPTION_SETTINGS, Settings
from ..module_utils._manifest.raycluster.validate import validate_cluster
from ..module_utils._manifest.schema import Rule, boolean, record, text, text_map
from ..module_utils._render.objects.other_documents import budget_warnings
from ..module_utils._render.preview import preview_cluster
from ..module_utils._store.raycluster import ClusterRecord
from ..plugin_utils._plain import plain

DOCUMENTATION = r"""
name: ray_render
short_description: Show the Kubernetes objects that a RayCluster manifest stands for
version_added: 0.1.0
author: The rayops.k8s contributors
description:
  - Validates a RayCluster manifest and returns the objects that M(rayops.k8s.ray_cluster) generates for it.
    It needs no cluster.
  - The same input always gives the same result. Pod names end in a number where a deploy uses random characters,
    the token Secret has no data, no object has an owner, and what comes from the cluster's UID is empty.
  - Other documents in the manifest, such as its ConfigMaps, are not returned. A suspended cluster has no Pods.
positional: namespace, name
options:
  _input:
    description: The manifest, as YAML or JSON text, a mapping, or a list of documents.
    type: raw
    required: true
  namespace:
    description: The namespace of the objects. Defaults to the manifest's, then to V(default).
    type: str
  name:
    description: Picks one of several RayClusters in the manifest, or renames the only one.
    type: str
  patches:
    description: A list of partial manifests to merge into the manifest, in order, as on the module.
    type: raw
  image:
    description: The image of every container that runs Ray, set after the patches.
    type: str
  cluster_domain:
    description: The DNS suffix of the Kubernetes cluster.
    type: str
    default: cluster.local
  wait_for_gcs:
    description: Whether workers get the init container C(wait-gcs-ready), which holds them until the head answers.
    type: bool
    default: true
  wait_for_gcs_resources:
    description: The C(requests) and C(limits) of that init container.
    type: dict
  inject_probes:
    description: Whether a Ray container gets the liveness and readiness probes that it lacks.
    type: bool
    default: true
  login_shell:
    description: Whether generated commands run in a login shell.
    type: bool
    default: false
  head_cluster_ip:
    description: Whether the head Service gets a cluster IP instead of being headless.
    type: bool
    default: false
  batch_scheduler:
    description: The scheduler that places the Pods.
    type: str
    choices: [none, volcano, yunikorn, kai-scheduler, scheduler-plugins]
    default: none
  pod_disruption_budget:
    description: Adds a PodDisruptionBudget for the workers.
      Give C(max_unavailable) or C(min_available), as a count or a percentage.
    type: dict
  protect_from_drain:
    description: Adds a PodDisruptionBudget that holds the Pods which the keeper has not marked as idle.
    type: bool
    default: false
    version_added: 0.3.0
  pod_monitor:
    description: Adds a PodMonitor. Give V(true), or a mapping with its C(labels) and its C(interval).
    type: raw
  redis_cleanup:
    description: Accepted as on the module. It changes nothing here, because the cleanup Job exists only at teardown.
    type: bool
    default: true
  openshift:
    description: Whether to render for OpenShift, where C(enableIngress) gives a Route.
      A deploy finds this out by itself.
    type: bool
    default: false
  ingress_on_openshift:
    description: Whether C(enableIngress) gives an Ingress on OpenShift too.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Show what a deploy would create
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', 'raycluster.yaml') | rayops.k8s.ray_render(namespace='ml') }}"

- name: Count the Pods
  ansible.builtin.debug:
    msg: "{{ manifest | rayops.k8s.ray_render | selectattr('kind', 'eq', 'Pod') | length }}"
"""

RETURN = r"""
_value:
  description: The generated objects in creation order, ending with the head Pod and the worker Pods.
  type: list
  elements: dict
"""

_OPTIONS: dict[str, Rule] = {
    **{
        field.name: boolean if isinstance(field.default, bool) else text
        for field in fields(Settings)
        if field.name in (*OPTION_SETTINGS, "openshift")
    },
    "wait_for_gcs_resources": RESOURCES,
    "pod_disruption_budget": text_map,
    # Validation checks it.
    "pod_monitor": lambda value, _path, _findings: value,
    "namespace": text,
    "name": text,
    "image": text,
}


def ray_render(
    manifest: Any, namespace: str | None = None, name: str | None = None, patches: Any = None, **settings: Any
) -> list[Json]:
    try:
        options = _read_options(plain({**settings, "namespace": namespace, "name": name}))
        loaded = load_manifest(
            plain(manifest), "RayCluster", options.get("name"), plain(patches), options.get("image", "")
        )
        if options.get("namespace"):
            loaded.document["metadata"]["namespace"] = options["namespace"]
        cluster = ClusterRecord(loaded.document).with_state(settings=Settings.from_json(options).to_json())
        warnings = [*loaded.warnings, *validate_cluster(cluster.spec), *budget_warnings(cluster.spec, loaded.others)]
        spec = with_guarded_dashboard(None, with_exposure_noted(cluster, loaded.others), warnings, has_pods=False).spec
        for warning in warnings:
            Display().warning(warning)
        # A group's Pods share one spec, which to_yaml would write as aliases.
        objects: list[Json] = json.loads(json.dumps(preview_cluster(spec)))
    except RayOpsError as error:
        raise AnsibleFilterError(str(error)) from None
    return objects


def _read_options(given: Json) -> Json:
    findings = Findings()
    for option in sorted(given.keys() - _OPTIONS.keys()):
        findings.refuse(option, f"is not an option of ray_render. Use one of: {', '.join(sorted(_OPTIONS))}.")
    options: Json = record(_OPTIONS)(given, "", findings)
    findings.conclude()
    return options


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"ray_render": ray_render}
