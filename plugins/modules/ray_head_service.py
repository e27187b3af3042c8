#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_head_service
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Converge the head Service of a Ray cluster
description:
  - Writes the head Service only if it differs in a field that the collection sets. No Pod is touched.
  - The options are stored in the cluster's spec, so a later deploy from a manifest sets them back to the manifest's.
  - A headless Service cannot gain an address, or lose it, in place; such a change deletes it and makes it anew.
options:
  cluster:
    description: The cluster's name.
    type: str
    required: true
  type:
    description: The Service's type.
    type: str
    choices: [ClusterIP, NodePort, LoadBalancer]
  annotations:
    description: The cluster's C(headServiceAnnotations), as a whole.
    type: dict
  ports:
    description:
      - Service ports, as in C(headService.spec.ports), in any order.
      - They win over generated ports of the same name or number. The GCS and dashboard ports always stay.
    type: list
    elements: dict
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
"""

EXAMPLES = r"""
- name: Put the head behind a load balancer
  rayops.k8s.ray_head_service:
    cluster: demo
    type: LoadBalancer
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-scheme: internal
"""

RETURN = r"""
service:
  description: The Service. In check mode, as it would be.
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
"""

from ..module_utils._ansible.clusters import ray_head_service
from ..module_utils._ansible.options import APPROVAL, CONNECTION
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    "cluster": {"type": "str", "required": True},
    "type": {"type": "str", "choices": ["ClusterIP", "NodePort", "LoadBalancer"]},
    "annotations": {"type": "dict"},
    "ports": {"type": "list", "elements": "dict"},
}
TASK = Task(ray_head_service, ARGUMENTS)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
