#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cron_job_info
version_added: 0.2.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Read Ray cron jobs and their jobs
description:
  - Writes nothing. For the log of one of the jobs, give its name to M(rayops.k8s.ray_job_info).
options:
  name:
    description: One cron job's name. If omitted, every cron job in the namespace.
    type: str
attributes:
  check_mode:
    description: It only reads.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: See when it runs next, and how its last jobs ended
  rayops.k8s.ray_cron_job_info:
    name: nightly
"""

RETURN = r"""
cron_jobs:
  description: The cron jobs, each shaped like a RayCronJob, with credentials hidden.
  returned: success
  type: list
  elements: dict
cron_job:
  description: The cron job that O(name) names, or null.
  returned: success
  type: dict
jobs:
  description: Their jobs as they are stored, each shaped like a RayJob. Those of one cron job are oldest first.
  returned: success
  type: list
  elements: dict
incidents:
  description:
    - The times that a Ray Pod, its container or a process in it has ended unasked, oldest first.
      Each cron job also has its own under this key.
    - Each has C(time), C(cluster), C(pod), C(node_type), C(group), C(node), C(container), C(reason), C(exit_code),
      C(count), C(message), the end of the container's C(log), and an C(id).
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
"""

from ..module_utils._ansible.cron_jobs import ray_cron_job_info
from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
}
TASK = Task(ray_cron_job_info, ARGUMENTS, writes=False)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
