#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cluster_status
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Refresh, or wait for, the status of a Ray cluster
description:
  - Computes the status from the Pods and stores it if it differs. That does not count as a change.
  - It acts on no spec, so it never advances C(observedGeneration).
options:
  name:
    description: The cluster's name.
    type: str
    required: true
  wait_for:
    description: A condition to wait for. Check mode does not wait.
    type: str
    choices: [Ready, UpToDate, HeadPodReady, RayClusterProvisioned, RayClusterSuspending, RayClusterSuspended]
  wait_timeout:
    description: Seconds to wait for O(wait_for).
    type: int
    default: 600
attributes:
  check_mode:
    description: Computes the status and does not store it.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Wait until the cluster is Ready
  rayops.k8s.ray_cluster_status:
    name: demo
    wait_for: Ready
"""

RETURN = r"""
cluster:
  description:
    - The cluster, shaped like a RayCluster, with C(metadata.generation) and C(status). Credentials in it are hidden.
  returned: success
  type: dict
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

from ..module_utils._ansible.clusters import ray_cluster_status
from ..module_utils._ansible.options import CONNECTION, WAIT
from ..module_utils._ansible.summaries import of_cluster
from ..module_utils._ansible.task import Task
from ..module_utils._kinds.raycluster.status.compute import AWAITABLE

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str", "required": True},
    "wait_for": {"type": "str", "choices": list(AWAITABLE)},
    "wait_timeout": WAIT["wait_timeout"],
}
TASK = Task(ray_cluster_status, ARGUMENTS, writes=False, summarise=of_cluster)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
