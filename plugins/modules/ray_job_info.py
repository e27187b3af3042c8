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
  or_cron_job:
    description: Whether O(name) may also be a cron job's, and then means its last job. With no job, the task fails.
    type: bool
    default: false
    version_added: 0.3.0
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
attempts:
  description:
    - The job's attempts, oldest first.
    - Each has its number as C(attempt), C(submission_id), C(cluster), C(started), C(ended), C(outcome), C(cause),
      C(message), C(exit_code), C(failed_work), C(incidents) and the end of its C(log).
  returned: success; empty without O(name)
  type: list
  elements: dict
  version_added: 0.3.0
incidents:
  description:
    - The times that a Ray Pod, its container or a process in it has ended unasked, oldest first.
    - Each has C(time), C(cluster), C(pod), C(node_type), C(group), C(node), C(container), C(reason), C(exit_code),
      C(count), C(message), the end of the container's C(log), and an C(id).
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
story:
  description: The attempts with their causes, incidents and logs, as lines for a person.
  returned: success; empty without O(name)
  type: list
  elements: str
  version_added: 0.3.0
summary:
  description: What the playbooks publish as artifacts, by name. It holds no spec and no log.
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    ray_attempts:
      description: Each attempt's C(attempt), C(started), C(ended), C(outcome), C(cause) and C(message).
      type: list
      elements: dict
"""

from ..module_utils._ansible.job_info import ray_job_info
from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.summaries import of_story
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
    "or_cron_job": {"type": "bool", "default": False},
}
TASK = Task(ray_job_info, ARGUMENTS, writes=False, summarise=of_story)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
