#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_evacuate
version_added: 0.2.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Move Ray workers off nodes, and lose no work
description:
  - Drains and replaces the workers that are on the nodes, one cluster after the other and within the rollout bounds.
  - The nodes are stored with each cluster, and its new Pods keep off them. It needs no right to nodes.
options:
  nodes:
    description:
      - Names of nodes. They add to those of earlier evacuations.
      - An empty list, with no O(free_nodes), frees every node again.
    type: list
    elements: str
  free_nodes:
    description: Names of evacuated nodes that new Pods may use again.
    type: list
    elements: str
    version_added: 0.3.0
  cluster:
    description: One cluster. If omitted, every cluster in the namespace, those of jobs and RayServices too.
    type: str
  allow_head_restart:
    description: Whether a head on one of the nodes is moved too. If not, a warning names it.
    type: bool
    default: false
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.rollout
  - rayops.k8s.lifecycle.wait
"""

EXAMPLES = r"""
- name: Empty a node before its maintenance
  rayops.k8s.ray_evacuate:
    nodes: [gpu-7]
    drain_timeout: 3600

- name: Let Ray use it again
  rayops.k8s.ray_evacuate:
    free_nodes: [gpu-7]
"""

RETURN = r"""
clusters:
  description: What each cluster had on the nodes.
  returned: success
  type: list
  elements: dict
  contains:
    name:
      description: The cluster.
      type: str
    workers:
      description: The worker Pods that were there.
      type: list
      elements: str
    head:
      description: The head Pod if it was there, or else null.
      type: str
    head_moved:
      description: Whether that head was replaced.
      type: bool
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
    ray_evacuation:
      description: The same as RV(clusters).
      type: list
      elements: dict
"""

from ..module_utils._ansible.evacuate import ray_evacuate
from ..module_utils._ansible.options import APPROVAL, CONNECTION, QUEUE, ROLLOUT, WAIT
from ..module_utils._ansible.summaries import of_evacuation
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **QUEUE,
    **ROLLOUT,
    **WAIT,
    "nodes": {"type": "list", "elements": "str"},
    "free_nodes": {"type": "list", "elements": "str"},
    "cluster": {"type": "str"},
    "allow_head_restart": {"type": "bool", "default": False},
}
TASK = Task(ray_evacuate, ARGUMENTS, {"required_one_of": [("nodes", "free_nodes")]}, summarise=of_evacuation)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
