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
    new cluster, which gets the traffic once every application runs, at once or in steps.
  - A version that does not start, or that answers clearly worse than the old one, is withdrawn, and the task fails.
  - A run with nothing to do writes nothing, and an interrupted run is finished by the next.
options:
  name:
    description:
      - The service's name. With a manifest, it picks one of several RayServices, or renames the only one.
      - Without a manifest, the stored spec is used. If that has failed, the last one that served is healed.
    type: str
  state:
    description:
      - V(present) makes the service run, and resumes it. V(suspended) removes its clusters and Services, and keeps
        its spec. V(absent) removes that too. Neither waits for open requests.
      - If omitted, the service is made to exist, and a suspension stays unless the manifest writes C(suspend).
      - V(promoted) takes a release that is paused through its remaining steps. V(aborted) withdraws one that is under
        way. Both take only the service's name from a manifest.
    type: str
    choices: [present, suspended, absent, promoted, aborted]
  working_dir:
    description:
      - A folder or a zip file on the control node, which becomes every application's C(working_dir). It may pack to
        10 MB, and is stored in Secrets for the next head and for a rollback.
      - C(.gitignore), C(.rayignore) and the applications' C(excludes) are honoured, with the package pathspec.
    type: path
    version_added: 0.3.0
  analysis:
    description:
      - How the new version's answers are compared with the old one's, from the counters of Serve's proxies.
      - It is on by default. A service with no traffic is not held up.
    type: dict
    version_added: 0.3.0
    suboptions:
      seconds:
        description: How long the first and the last share of the traffic is watched. By default 30; V(0) turns it off.
        type: int
      min_requests:
        description: How many requests an application needs before it is judged. By default 20.
        type: int
      max_error_increase:
        description: By how much the share of 5xx answers may rise, from 0 to 1. By default 0.05.
        type: float
      max_latency_ratio:
        description: How many times the old version's mean latency the new one may take. By default, any.
        type: float
  canary:
    description:
      - Moves the traffic to a new cluster in steps, and shrinks the old cluster as the new one grows. A change of
        C(serveConfigV2) alone then gets a new cluster too.
      - Its fields go before those of the manifest's C(clusterUpgradeOptions). V({}) takes the defaults.
    type: dict
    version_added: 0.3.0
    suboptions:
      steps:
        description: Rising percentages of the traffic. By default 10, 25 and 50, and the last step is always 100.
        type: list
        elements: raw
      interval:
        description: The least seconds between steps. By default 30.
        type: int
      max_surge:
        description: The percentage of the workers that both clusters together may have on top. By default 25.
        type: raw
      pause:
        description: Whether the task ends after the first step, which holds until a promotion or an abort.
        type: bool
  smoke_test:
    description:
      - A request that a new cluster has to answer, in one of three tries, before it gets any traffic. A change of
        C(serveConfigV2) alone then gets a new cluster too.
    type: dict
    version_added: 0.3.0
    suboptions:
      path:
        description: With any query. By default V(/).
        type: str
      method:
        description: By default V(GET), or V(POST) with a body.
        type: str
        choices: [GET, HEAD, POST, PUT, PATCH, DELETE]
      body:
        description: Text is sent as it is, and anything else as JSON.
        type: raw
      status:
        description: The status that it has to get. By default, any from 200 to 299.
        type: int
  wait:
    description:
      - V(false) skips the wait for the applications after an update in place, and the wait for
        C(rayClusterDeletionDelaySeconds), after which a later run removes the old cluster.
      - A new cluster is always waited for until it has traffic. Its analysis and any further steps are left to the
        keeper, if the service has it.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait for each of a cluster's head, its applications, a drain, and the removal of a cluster.
    type: int
    default: 600
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.manifest
  - rayops.k8s.lifecycle.revisions
  - rayops.k8s.lifecycle.search_path
  - rayops.k8s.lifecycle.settings
"""

EXAMPLES = r"""
- name: Deploy or upgrade a service
  rayops.k8s.ray_service:
    src: rayservice.yaml
    namespace: ml

- name: Try new code on a tenth of the traffic, and stop there
  rayops.k8s.ray_service:
    src: rayservice.yaml
    working_dir: src/
    smoke_test:
      path: /predict
      body: {text: hello}
    canary:
      steps: [10, 50]
      pause: true

- name: Give it the rest
  rayops.k8s.ray_service:
    name: greeter
    state: promoted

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
release:
  description: The last change, as far as it has come. Null with O(state=absent).
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    state:
      description: V(running), V(paused), V(succeeded) or V(failed).
      type: str
    analysis:
      description:
        - V(passed) or V(failed); or why nothing was measured, V(no traffic), V(too few requests), V(unreadable) or
          V(off).
        - Null until a step has been watched, and for a change with no old version to compare with.
      type: str
    steps:
      description:
        - Each has the percentage of the C(traffic) that was asked for, the one that was C(measured), and the new
          version's C(requests) and C(errors). On a new cluster it also has C(old_capacity) and C(new_capacity).
      type: list
      elements: dict
    peak:
      description: The most C(pods) that both clusters have together, and their requests by resource. Null in place.
      type: dict
actions:
  description:
    - What the run did, or in check mode would do, as M(rayops.k8s.ray_cluster) returns it.
    - Sending the config to Serve has the kind C(ServeConfig) and the cluster's name. A step has the kind
      C(Traffic), and the new cluster's share as its reason.
  returned: always
  type: list
  elements: dict
  sample: [{verb: update, kind: ServeConfig, group: "", reason: changed, count: 1, names: [greeter-4f1c9]}]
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
      description: Its C(name), C(namespace), C(generation), C(url), C(release) and C(status), or null.
      type: dict
"""

from ..module_utils._ansible.options import (
    APPROVAL,
    CONNECTION,
    KEEPER,
    LOCAL_CODE,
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
    **APPROVAL,
    **QUEUE,
    **KEEPER,
    **LOCAL_CODE,
    **MANIFEST,
    **REVISIONS,
    **SETTINGS,
    **WAIT,
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "suspended", "absent", "promoted", "aborted"]},
    "analysis": {
        "type": "dict",
        "options": {
            "seconds": {"type": "int"},
            "min_requests": {"type": "int"},
            "max_error_increase": {"type": "float"},
            "max_latency_ratio": {"type": "float"},
        },
    },
    "canary": {
        "type": "dict",
        "options": {
            "steps": {"type": "list", "elements": "raw"},
            "interval": {"type": "int"},
            "max_surge": {"type": "raw"},
            "pause": {"type": "bool"},
        },
    },
    "smoke_test": {
        "type": "dict",
        "options": {
            "path": {"type": "str"},
            "method": {"type": "str", "choices": ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]},
            "body": {"type": "raw"},
            "status": {"type": "int"},
        },
    },
}
TASK = Task(ray_service, ARGUMENTS, MANIFEST_RULES, summarise=of_service)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
