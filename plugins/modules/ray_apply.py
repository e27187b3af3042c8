#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_apply
version_added: 0.3.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Make a namespace match a folder of Ray manifests
description:
  - Applies RayClusters, RayJobs, RayServices and RayCronJobs, and their other documents, to one namespace.
  - All are checked, and held against the quota together, before the first write. They are then applied side by side,
    each after what it needs. One that fails stops only what depends on it.
  - A job is submitted and not waited for. One that has ended is not run again unless what it runs has changed.
options:
  src:
    description:
      - Files and folders on the control node. V(-) is the playbook's standard input, on Linux.
      - A folder gives all its C(.yaml), C(.yml) and C(.json) files, also in folders below, but for hidden ones. The
        limit is 5,000 files and 32 MiB.
      - A relative C(working_dir) in a manifest starts at that manifest's folder.
    type: list
    elements: str
  definition:
    description: Manifests as text or as a list of documents, beside O(src) or in its place.
    type: raw
  search_path:
    description:
      - The folders at which a relative C(working_dir) starts in a manifest that is not from a file.
      - By default, those of the playbook, their C(files) folders and the current folder.
    type: list
    elements: path
  set:
    description:
      - A name for all that these manifests hold. What an earlier run has applied under it, and this one lacks, is
        returned in RV(left).
    type: str
  prune:
    description:
      - Whether to remove what has left the O(set), once all else has been applied.
      - Ending running work or a service, or deleting a volume's claim, takes O(force) too.
    type: bool
    default: false
  allow_head_restart:
    description: Whether a change may replace a cluster's head, which can end all its running work.
    type: bool
    default: false
  allow_restart:
    description: Whether a change of what a job runs may stop that job while it still runs.
    type: bool
    default: false
  restart_on_config_change:
    description: Whether to replace the Pods that started with an older Secret or ConfigMap.
    type: bool
    default: false
  change_cause:
    description: Why the change is made, such as a commit, for the history of each cluster and service that it changes.
    type: str
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.rollout
  - rayops.k8s.lifecycle.wait
"""

EXAMPLES = r"""
- name: Preview a folder
  rayops.k8s.ray_apply:
    src: manifests/
    set: team-ml
    prune: true
  check_mode: true
  register: preview

- name: Apply that, and nothing else
  rayops.k8s.ray_apply:
    src: manifests/
    set: team-ml
    prune: true
    approved_plan: "{{ preview.plan.digest }}"
"""

RETURN = r"""
objects:
  description:
    - Each has its C(kind), C(name) and C(file), an C(error), and its C(outcome), which is V(unchanged), V(changed),
      V(removed), V(failed) or V(skipped).
    - A document that a manifest needs, such as a ConfigMap that it mounts, counts as part of that one.
  returned: success, and when some have failed
  type: list
  elements: dict
left:
  description: What has left the O(set), and is not removed.
  returned: success, and when some have failed
  type: list
  elements: str
drift:
  description: Each way in which the namespace differed from the manifests, with stale Pods and what has left the set.
  returned: success, and when some have failed
  type: list
  elements: str
lines:
  description: The outcomes, the notes and the plan's digest, for a person.
  returned: success, and when some have failed
  type: list
  elements: str
actions:
  description:
    - What the run did, or in check mode would do. One entry for each C(verb), C(kind), C(group) and C(reason).
    - C(count) is the number of objects, and C(names) holds the first ten. Pods not yet made have no names.
  returned: always
  type: list
  elements: dict
  sample: [{verb: delete, kind: Pod, group: cpu, reason: named, count: 1, names: [demo-cpu-worker-x7k2p]}]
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
  description: Remarks for the person who runs the playbook.
  returned: always
  type: list
  elements: str
summary:
  description: What the playbooks publish as artifacts, by name. It holds no spec.
  returned: success, and when some have failed
  type: dict
  contains:
    ray_objects:
      description: Those of RV(objects) that are not unchanged.
      type: list
      elements: dict
    ray_left:
      description: The same as RV(left).
      type: list
      elements: str
"""

from ..module_utils._ansible.apply.task import ray_apply
from ..module_utils._ansible.options import APPROVAL, CONNECTION, KEEPER, QUEUE, ROLLOUT, WAIT
from ..module_utils._ansible.summaries import of_repository
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **KEEPER,
    **QUEUE,
    **ROLLOUT,
    **WAIT,
    "src": {"type": "list", "elements": "str"},
    "definition": {"type": "raw"},
    "search_path": {"type": "list", "elements": "path"},
    "set": {"type": "str"},
    "prune": {"type": "bool", "default": False},
    "allow_head_restart": {"type": "bool", "default": False},
    "allow_restart": {"type": "bool", "default": False},
    "restart_on_config_change": {"type": "bool", "default": False},
    "change_cause": {"type": "str"},
}
TASK = Task(
    ray_apply, ARGUMENTS, {"required_one_of": [("src", "definition")]}, previews_first=True, summarise=of_repository
)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
