#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cluster_logs
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Collect a Ray cluster's status, events and logs into one archive
description:
  - Writes a C(.tar.gz) with the cluster and its status, its Pods and their events, the current and previous log of
    each container, and Ray's log folder of each running Pod. It changes nothing in Kubernetes.
  - The Ray token, the values of the Secrets that the Pods use, and text that looks like a credential are hidden.
  - It works on a broken cluster, and lists what it could not collect.
  - It keeps the end of each log, and stops collecting after 5 minutes or 512 MiB. The head and unready Pods come first.
options:
  name:
    description: The cluster's name.
    type: str
    required: true
  dest:
    description:
      - Where to write, on the host that runs the module. The archive gets mode C(0600).
      - A path that ends in C(.tar.gz) or C(.tgz) is the archive, and replaces an earlier one.
      - Any other path is a folder, made if it is missing, and the archive is named for the cluster and the time.
    type: path
    default: .
attributes:
  check_mode:
    description: Checks that the cluster exists and returns the path, but writes nothing.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Collect the logs of a cluster
  rayops.k8s.ray_cluster_logs:
    name: demo
    dest: bundles/
"""

RETURN = r"""
path:
  description: The archive's absolute path.
  returned: success
  type: str
not_collected:
  description: What is missing and why, up to 50 entries. C(not-collected.txt) in the archive has them all.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible.logs import ray_cluster_logs
from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str", "required": True},
    "dest": {"type": "path", "default": "."},
}
TASK = Task(ray_cluster_logs, ARGUMENTS, writes=False)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
