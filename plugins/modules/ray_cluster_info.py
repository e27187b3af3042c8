#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cluster_info
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Read Ray clusters and their Pods
description:
  - Writes nothing. The status is computed afresh from the Pods. The built-in C(view) role is enough.
  - Clusters that KubeRay manages are included, with the key C(managed_by) set to V(kuberay).
options:
  name:
    description: One cluster's name. If omitted, every cluster in the namespace.
    type: str
  namespaces:
    description: The namespaces to read, in place of O(namespace).
    type: list
    elements: str
  usage:
    description:
      - Whether to ask each cluster's Ray what it uses. That takes the right to C(pods/proxy) or C(pods/exec), which
        C(edit) has and C(view) lacks.
      - A cluster that gives no answer does not fail the task.
    type: bool
    default: false
attributes:
  check_mode:
    description: It only reads.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Read a cluster
  rayops.k8s.ray_cluster_info:
    name: demo
  register: found

- name: Show its Pods
  ansible.builtin.debug:
    msg: "{{ found.clusters[0].pods | map(attribute='name') }}"
"""

RETURN = r"""
clusters:
  description:
    - The clusters, each shaped like a RayCluster, with credentials hidden. Empty if there is none of that name.
    - Each has C(history), oldest first, with C(revision), C(time), C(user), C(cause), C(changes) and C(outcome),
      which is V(running), V(succeeded) or V(failed).
    - Each has C(pods), with C(name), C(uid), C(group), C(node_type), C(phase), C(ready), C(terminating),
      C(draining), C(node), C(ip) and C(restarts).
    - With O(usage), each has C(usage), with C(cpus) and C(gpus), each as C(used) and C(total), C(running_jobs),
      C(idle_seconds), C(busy_with), C(outdated_pods), C(draining_pods) and C(error). What Ray did not tell is null,
      and so is C(idle_seconds) while C(busy_with) names any job, task, actor, placement group or Serve application.
  returned: success
  type: list
  elements: dict
summary:
  description: What the playbooks publish as artifacts, by name. It holds no spec.
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    ray_clusters:
      description:
        - Each cluster's C(name), C(namespace), C(generation), C(status) and C(pods). KubeRay's also have C(managed_by).
      type: list
      elements: dict
incidents:
  description:
    - The times that a Ray Pod, its container or a process in it has ended unasked, oldest first.
      Each cluster also has its own under this key.
    - Each has C(time), C(cluster), C(pod), C(node_type), C(group), C(node), C(container), C(reason), C(exit_code),
      C(count), C(message), the end of the container's C(log), and an C(id).
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
"""

from ..module_utils._ansible.clusters import ray_cluster_info
from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.summaries import of_clusters
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
    "namespaces": {"type": "list", "elements": "str"},
    "usage": {"type": "bool", "default": False},
}
TASK = Task(ray_cluster_info, ARGUMENTS, writes=False, summarise=of_clusters)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
