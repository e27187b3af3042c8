#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_service
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Deploy, upgrade, suspend or remove Ray Serve applications
description:
  - Takes a KubeRay C(RayService) manifest to running applications behind a stable Service, with no operator.
  - Changes to C(serveConfigV2) and to worker counts are applied in place. A change that would restart Pods builds a
    new cluster, which gets the traffic once every application runs. If it fails, the traffic stays where it is.
  - A run with nothing to do writes nothing, and an interrupted run is finished by the next.
options:
  name:
    description:
      - The service's name. With a manifest, it picks one of several RayServices, or renames the only one.
      - Without a manifest, the stored spec is used.
    type: str
  state:
    description:
      - V(present) makes the service run, and resumes it. V(suspended) removes its clusters and Services, and keeps
        its spec. V(absent) removes that too. Neither waits for open requests.
      - If omitted, the service is made to exist, and a suspension stays unless the manifest writes C(suspend).
    type: str
    choices: [present, suspended, absent]
  wait:
    description:
      - V(false) skips the wait for the applications after an update in place, and the wait for
        C(rayClusterDeletionDelaySeconds), after which a later run removes the old cluster.
      - A new cluster is always waited for, since only a run can give it the traffic.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait for each of a cluster's head, its applications, and the removal of a cluster.
    type: int
    default: 600
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.manifest
  - rayops.k8s.lifecycle.revisions
  - rayops.k8s.lifecycle.settings
"""

EXAMPLES = r"""
- name: Deploy or upgrade a service
  rayops.k8s.ray_service:
    src: rayservice.yaml
    namespace: ml

- name: Replace lost Pods and applications, from the stored spec
  rayops.k8s.ray_service:
    name: greeter

- name: Remove the service
  rayops.k8s.ray_service:
    name: greeter
    state: absent
"""

RETURN = r"""
service:
  description:
    - The service, shaped like a RayService, with C(metadata.generation) and C(status). Credentials in it are hidden.
    - C(spec.serveConfigV2) is JSON text. In check mode the status is the stored one. Null with O(state=absent).
  returned: success
  type: dict
url:
  description: Where the applications answer inside Kubernetes. Null with O(state=absent).
  returned: success
  type: str
  sample: http://greeter-serve-svc.ml.svc:8000
actions:
  description:
    - What the run did, or in check mode would do, as M(rayops.k8s.ray_cluster) returns it.
    - Sending the config to Serve has the kind C(ServeConfig) and the cluster's name.
  returned: always
  type: list
  elements: dict
  sample: [{verb: update, kind: ServeConfig, group: "", reason: changed, count: 1, names: [greeter-4f1c9]}]
notes:
  description: Remarks for the person who runs the playbook, such as what is left to the next run.
  returned: always
  type: list
  elements: str
summary:
  description: What the playbooks publish as artifacts, by name. It holds no spec.
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    ray_service:
      description: Its C(name), C(namespace), C(generation), C(url) and C(status). Null with O(state=absent).
      type: dict
"""

from ..module_utils._ansible.options import (
    CONNECTION,
    KEEPER,
    MANIFEST,
    MANIFEST_RULES,
    QUEUE,
    REVISIONS,
    SETTINGS,
    WAIT,
)
from ..module_utils._ansible.services import ray_service
from ..module_utils._ansible.summaries import of_service
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **QUEUE,
    **KEEPER,
    **MANIFEST,
    **REVISIONS,
    **SETTINGS,
    **WAIT,
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "suspended", "absent"]},
}
TASK = Task(ray_service, ARGUMENTS, MANIFEST_RULES, summarise=of_service)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
