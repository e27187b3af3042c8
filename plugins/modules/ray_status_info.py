#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_status_info
version_added: 0.3.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Read how all Ray clusters, jobs, services and cron jobs stand
description:
  - Writes nothing. The built-in C(view) role is enough.
  - A job's or a service's clusters, and a cron job's jobs, count towards their owner and have no entry of their own.
  - Ray is asked only about running jobs that no keeper looks after, and only where the credentials allow it.
options:
  name:
    description: Only the records of this name, which may be a child's.
    type: str
  namespaces:
    description: The namespaces to read, in place of O(namespace).
    type: list
    elements: str
attributes:
  check_mode:
    description: It only reads.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Read two namespaces
  rayops.k8s.ray_status_info:
    namespaces: [training, serving]
  register: found

- name: Name what has failed
  ansible.builtin.debug:
    msg: "{{ found.records | selectattr('state', 'eq', 'Failed') | map(attribute='name') }}"
"""

RETURN = r"""
records:
  description:
    - Each has C(kind), C(namespace), C(name), C(state), a C(message) on why it is not Ready, C(created),
      C(age_seconds), a cron job's C(next_run), the C(cpu_hours) and C(gpu_hours) that it has held, and its C(incidents)
      without their logs.
    - Its C(history) has its revisions, attempts or jobs, oldest first, each with what it is C(of), C(time), C(outcome),
      C(cause) and C(message). C(last_result) is the last of those that has ended, or null.
  returned: success
  type: list
  elements: dict
summary:
  description: What the playbooks publish as artifacts, by name.
  returned: success
  type: dict
  contains:
    ray_records:
      description: The records, without their history and with the number of their incidents.
      type: list
      elements: dict
"""

from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.overview import ray_status_info
from ..module_utils._ansible.summaries import of_overview
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
    "namespaces": {"type": "list", "elements": "str"},
}
TASK = Task(ray_status_info, ARGUMENTS, writes=False, summarise=of_overview)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
