#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cluster
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Deploy, change, suspend or remove a Ray cluster
description:
  - Takes a KubeRay C(RayCluster) manifest to a running cluster, with no operator.
  - Each run also replaces lost Pods, rolls the groups that changed, and drains workers before it removes them.
  - A run with nothing to do writes nothing, and an interrupted run is finished by the next.
options:
  name:
    description:
      - The cluster's name. With a manifest, it picks one of several RayClusters, or renames the only one.
      - Without a manifest, the stored spec is used, and O(image) and O(patches) change only what they name in it.
    type: str
  initial_definition:
    description: A manifest like O(definition) that is used only if the cluster does not exist yet.
    type: raw
    version_added: 0.3.0
  state:
    description:
      - V(present) makes the cluster run, and resumes it. V(suspended) removes its Pods and keeps the rest.
      - A suspension waits for up to O(drain_timeout) until the cluster is idle. Then it fails, unless O(force) is set.
      - V(absent) removes all that the cluster owns at once, and names the work that this ends.
      - If omitted, the cluster is made to exist, and a suspension stays unless the manifest writes C(suspend).
      - V(restarted) drains and replaces the workers, and with O(allow_head_restart) the head.
      - V(released) hands the running cluster to KubeRay's operator, with the same Pods.
    type: str
    choices: [present, suspended, restarted, released, absent]
  adopt:
    description:
      - Take over the cluster of this name if KubeRay manages it. Its Pods, Service, token and Redis namespace stay.
      - Without a manifest, the RayCluster's spec is used. What would restart a Pod needs O(allow_head_restart).
    type: bool
    default: false
  allow_head_restart:
    description:
      - Consent to a change that restarts a live head. Without it such a run fails before any write.
      - Without GCS fault tolerance, or across Ray versions, every Pod is replaced and running work is lost.
    type: bool
    default: false
  replicas_from:
    description:
      - Where worker counts come from. A group whose manifest omits C(replicas) always keeps its live count.
      - V(auto) is V(live) for an autoscaling cluster, and V(manifest) otherwise.
    type: str
    choices: [auto, manifest, live]
    default: auto
  rotate_token:
    description: Replace the generated token, and with it every Pod. It needs O(allow_head_restart).
    type: bool
    default: false
  suspend_when_idle:
    description:
      - Seconds after which the keeper suspends a cluster that has no job, task, user's actor, placement group or
        Serve application.
      - It is stored, turns the keeper on, and wins over the manifest's C(idleTerminationOptions). V(0) removes it.
      - M(rayops.k8s.ray_job) resumes such a cluster, and so does O(state=present).
    type: int
  lifetime:
    description:
      - Seconds after which the keeper deletes the cluster, busy or not. It first warns with an Event.
      - They count from the run that sets or changes the value. It is stored and turns the keeper on. V(0) removes it.
    type: int
    version_added: 0.3.0
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.manifest
  - rayops.k8s.lifecycle.revisions
  - rayops.k8s.lifecycle.rollout
  - rayops.k8s.lifecycle.settings
  - rayops.k8s.lifecycle.wait
"""

EXAMPLES = r"""
- name: Deploy a manifest
  rayops.k8s.ray_cluster:
    src: raycluster.yaml
    namespace: ml

- name: Roll changed groups a quarter at a time, without losing capacity
  rayops.k8s.ray_cluster:
    src: raycluster.yaml
    max_unavailable: 0
    max_surge: 25%

- name: Replace lost Pods, from the stored spec
  rayops.k8s.ray_cluster:
    name: demo

- name: Take a running cluster over from KubeRay
  rayops.k8s.ray_cluster:
    name: demo
    adopt: true

- name: Remove the cluster
  rayops.k8s.ray_cluster:
    name: demo
    state: absent
"""

RETURN = r"""
cluster:
  description:
    - The cluster, shaped like a RayCluster, with C(metadata.generation) and C(status). Credentials in it are hidden.
    - Null with O(state=absent) and O(state=released).
  returned: success
  type: dict
access:
  description: How to reach the cluster. Null with O(state=absent) and O(state=released).
  returned: success
  type: dict
  contains:
    dashboard_url:
      description: The dashboard's URL inside Kubernetes.
      type: str
    address:
      description: The address of GCS inside Kubernetes.
      type: str
    client_address:
      description: The C(ray://) address for Ray Client inside Kubernetes. Null if the head Service has no such port.
      type: str
      version_added: 0.3.0
    token_secret:
      description: The Secret whose key C(auth_token) holds Ray's token, or null.
      type: str
    instructions:
      description: Lines that say how to open the dashboard, submit a job and connect a client, with its versions.
      type: list
      elements: str
actions:
  description:
    - What the run did, or in check mode would do. One entry for each C(verb), C(kind), C(group) and C(reason).
    - C(count) is the number of objects, and C(names) holds the first ten. Pods not yet made have no names.
  returned: always
  type: list
  elements: dict
  sample: [{verb: delete, kind: Pod, group: cpu, reason: named, count: 1, names: [demo-cpu-worker-x7k2p]}]
plan:
  description: What the run does, or in check mode would do, for someone to approve.
  returned: always
  type: dict
  version_added: 0.3.0
  contains:
    digest:
      description: The value for O(approved_plan). It gives away no secret.
      type: str
    actions:
      description: The same as RV(actions).
      type: list
      elements: dict
    changes:
      description: The edits and the disruptions that the digest stands for, as lines.
      type: list
      elements: str
notes:
  description: Remarks for the person who runs the playbook.
  returned: always
  type: list
  elements: str
summary:
  description: What the playbooks publish as artifacts, by name. It holds no spec.
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    ray_cluster:
      description: The cluster's C(name), C(namespace), C(generation) and C(status). Null where RV(cluster) is.
      type: dict
    ray_endpoints:
      description: RV(access) without its instructions. Null where that is.
      type: dict
actions_text:
  description: RV(actions) in one line.
  returned: success
  type: str
  version_added: 0.3.0
  sample: create 2 Pod (missing), delete 1 Pod (outdated)
"""

from ..module_utils._ansible.clusters import ray_cluster
from ..module_utils._ansible.options import (
    APPROVAL,
    CONNECTION,
    KEEPER,
    MANIFEST,
    MANIFEST_RULES,
    QUEUE,
    REVISIONS,
    ROLLOUT,
    SETTINGS,
    WAIT,
)
from ..module_utils._ansible.summaries import of_deploy
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **QUEUE,
    **KEEPER,
    **MANIFEST,
    **REVISIONS,
    **ROLLOUT,
    **SETTINGS,
    **WAIT,
    "name": {"type": "str"},
    "initial_definition": {"type": "raw"},
    "state": {"type": "str", "choices": ["present", "suspended", "restarted", "released", "absent"]},
    "adopt": {"type": "bool", "default": False},
    "allow_head_restart": {"type": "bool", "default": False},
    "rotate_token": {"type": "bool", "default": False},
    "suspend_when_idle": {"type": "int"},
    "lifetime": {"type": "int"},
    "replicas_from": {"type": "str", "choices": ["auto", "manifest", "live"], "default": "auto"},
}
TASK = Task(ray_cluster, ARGUMENTS, MANIFEST_RULES, summarise=of_deploy)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
