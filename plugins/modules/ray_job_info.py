#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_job_info
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Read Ray jobs
description:
  - Writes nothing. Ray is asked about running jobs where the credentials allow it; else the stored status is shown.
options:
  name:
    description: One job's name. If omitted, every job in the namespace.
    type: str
attributes:
  check_mode:
    description: It only reads.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Read a job and its log
  rayops.k8s.ray_job_info:
    name: train
"""

RETURN = r"""
jobs:
  description: The jobs, each shaped like a RayJob, with credentials hidden.
  returned: success
  type: list
  elements: dict
job:
  description: The job that O(name) names, or null.
  returned: success
  type: dict
logs:
  description: The last 256 KiB of the job's log, with secrets hidden.
  returned: success; empty without O(name)
  type: str
"""

from ..module_utils._ansible.jobs import ray_job_info
from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
}
TASK = Task(ray_job_info, ARGUMENTS, writes=False)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
