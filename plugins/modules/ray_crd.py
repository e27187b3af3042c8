#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_crd
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Install the optional RayCluster CRD
description:
  - Installs a small RayCluster CRD, and ClusterRoles that add RayClusters to C(view), C(edit) and C(admin).
  - It needs a cluster administrator, once. New clusters are then recorded as RayClusters.
  - KubeRay's CRD is never changed or removed. Beside it, only the roles are installed.
options:
  state:
    description: V(absent) is refused while a RayCluster exists, since removing the CRD would delete it.
    type: str
    choices: [present, absent]
    default: present
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
"""

EXAMPLES = r"""
- name: Install the CRD
  rayops.k8s.ray_crd:
"""

RETURN = r"""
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

from ..module_utils._ansible.keeper import ray_crd
from ..module_utils._ansible.options import APPROVAL, CONNECTION
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}
TASK = Task(ray_crd, ARGUMENTS)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
