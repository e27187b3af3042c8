#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_service_info
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Read RayServices and the state of their applications
description:
  - Writes nothing. The status is computed afresh from the Pods and from Serve.
  - Where Serve cannot be asked, as with only the C(view) role, the applications are as the last run saw them.
options:
  name:
    description: One service's name. If omitted, every service in the namespace.
    type: str
attributes:
  check_mode:
    description: It only reads.
    support: full
extends_documentation_fragment:
  - rayops.k8s.connection
"""

EXAMPLES = r"""
- name: Read a service
  rayops.k8s.ray_service_info:
    name: greeter
  register: found

- name: Show its applications
  ansible.builtin.debug:
    var: found.services[0].status.activeServiceStatus.applicationStatuses
"""

RETURN = r"""
services:
  description:
    - The services, each shaped like a RayService, with credentials hidden. Empty if none has that name.
    - Each has C(history), oldest first, with C(revision), C(time), C(user), C(cause), C(changes) and C(outcome),
      which is V(running), V(succeeded) or V(failed).
    - Each has C(release), as M(rayops.k8s.ray_service) returns it.
  returned: success
  type: list
  elements: dict
incidents:
  description:
    - The times that a Ray Pod, its container or a process in it has ended unasked, oldest first.
      Each service also has its own under this key.
    - Each has C(time), C(cluster), C(pod), C(node_type), C(group), C(node), C(container), C(reason), C(exit_code),
      C(count), C(message), the end of the container's C(log), and an C(id).
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
"""

from ..module_utils._ansible.options import CONNECTION
from ..module_utils._ansible.services import ray_service_info
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    "name": {"type": "str"},
}
TASK = Task(ray_service_info, ARGUMENTS, writes=False)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
