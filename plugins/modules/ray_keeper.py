#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_keeper
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Install, upgrade or remove the keeper of a namespace
description:
  - The keeper is a small Deployment that replaces lost Pods, and carries out the autoscaler's requests, between runs.
  - It belongs to the clusters that have it, touches only those, and goes with the last. It is never downgraded.
  - O(rayops.k8s.ray_cluster#module:keeper) does the same for one cluster. This module restarts no Ray Pod.
options:
  state:
    description: Whether O(clusters) have the keeper.
    type: str
    choices: [present, absent]
    default: present
  clusters:
    description:
      - Names of clusters. By default, those that have the keeper.
      - Where none has it yet, O(state=present) takes every cluster that has not opted out.
    type: list
    elements: str
  image:
    description: An image with Python 3.9 or later and urllib3. By default, the oldest cluster's Ray image.
    type: str
  service_account:
    description: A ServiceAccount made beforehand. No Role is then made, so the C(edit) role is enough.
    type: str
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.wait
"""

EXAMPLES = r"""
- name: Keep two clusters
  rayops.k8s.ray_keeper:
    namespace: ml
    clusters: [train, serve]

- name: Remove the keeper
  rayops.k8s.ray_keeper:
    namespace: ml
    state: absent
"""

RETURN = r"""
clusters:
  description: The names of the clusters that now have the keeper.
  returned: success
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
"""

from ..module_utils._ansible.keeper import ray_keeper
from ..module_utils._ansible.options import APPROVAL, CONNECTION, WAIT
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    **WAIT,
    "clusters": {"type": "list", "elements": "str"},
    "image": {"type": "str"},
    "service_account": {"type": "str"},
}
TASK = Task(ray_keeper, ARGUMENTS)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
