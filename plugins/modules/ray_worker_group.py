#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_worker_group
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Scale, change, add or remove one worker group of a Ray cluster
description:
  - Edits one group in the cluster's stored spec, and makes its Pods follow.
  - A scale-down takes named workers first, then those that do the least, and drains each before deleting it.
  - Other groups are only healed. Outdated Pods are rolled only when O(definition) is given.
options:
  cluster:
    description: The cluster's name.
    type: str
    required: true
  name:
    description: The group's name. It can be left out if there is one group, or if another option tells it.
    type: str
  replicas:
    description: The final count of replicas. It must lie within the group's bounds.
    type: int
  workers_to_delete:
    description:
      - Names of worker Pods to remove. Without O(replicas), each lowers the count by one, once.
      - Names of Pods that are gone or already leaving change nothing. The name of any other Pod is refused.
    type: list
    elements: str
  min_replicas:
    description: The group's C(minReplicas).
    type: int
  max_replicas:
    description: The group's C(maxReplicas).
    type: int
  definition:
    description: A whole entry of C(workerGroupSpecs), to add the group or to replace its spec.
    type: dict
  state:
    description:
      - V(suspended) deletes the group's Pods without a drain and keeps its spec. V(present) resumes it.
      - V(absent) drains and removes the group. If omitted, a suspension stays.
      - V(restarted) drains and replaces the workers.
    type: str
    choices: [present, suspended, restarted, absent]
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.rollout
  - rayops.k8s.lifecycle.wait
"""

EXAMPLES = r"""
- name: Scale to ten workers
  rayops.k8s.ray_worker_group:
    cluster: demo
    name: cpu
    replicas: 10

- name: Remove exactly these two, once their tasks have finished
  rayops.k8s.ray_worker_group:
    cluster: demo
    name: cpu
    workers_to_delete: [demo-cpu-worker-x7k2p, demo-cpu-worker-m4qzd]
"""

RETURN = r"""
cluster:
  description:
    - The cluster, shaped like a RayCluster, with C(metadata.generation) and C(status). Credentials in it are hidden.
  returned: success
  type: dict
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
      description: The cluster's C(name), C(namespace), C(generation) and C(status).
      type: dict
"""

from ..module_utils._ansible.clusters import ray_worker_group
from ..module_utils._ansible.options import APPROVAL, CONNECTION, QUEUE, ROLLOUT, WAIT
from ..module_utils._ansible.summaries import of_cluster
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **QUEUE,
    **ROLLOUT,
    **WAIT,
    "cluster": {"type": "str", "required": True},
    "name": {"type": "str"},
    "replicas": {"type": "int"},
    "workers_to_delete": {"type": "list", "elements": "str"},
    "min_replicas": {"type": "int"},
    "max_replicas": {"type": "int"},
    "definition": {"type": "dict"},
    "state": {"type": "str", "choices": ["present", "suspended", "restarted", "absent"]},
}
TASK = Task(ray_worker_group, ARGUMENTS, summarise=of_cluster)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
