#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_cron_job
version_added: 0.2.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Run a job on Ray on a schedule
description:
  - Stores a KubeRay C(RayCronJob), and has the namespace's keeper start a job at each tick of its schedule.
  - The first run needs the namespace's C(admin) role, or O(keeper_service_account).
  - A change applies to the jobs to come. After an outage, only the latest of the missed ticks starts a job.
options:
  name:
    description: The cron job's name. Alone, it means the stored one.
    type: str
  state:
    description:
      - V(suspended) starts no more jobs until V(present), and leaves those that run.
      - V(absent) removes it with its jobs. If omitted, the manifest's C(suspend) decides, or else what is stored.
    type: str
    choices: [present, suspended, absent]
  concurrency:
    description:
      - What a tick does while an earlier job runs. V(forbid) skips it, V(replace) removes that job first, and
        V(allow) starts another beside it.
      - A new cron job has V(forbid). If omitted, the stored choice stays.
    type: str
    choices: [forbid, replace, allow]
  history_limit:
    description:
      - How many finished jobs are kept. Older ones are removed with their clusters.
      - A new cron job keeps 3. If omitted, the stored number stays.
    type: int
  working_dir:
    description:
      - A folder or a zip file on the control node, of which each job gets a copy. It must pack to 1 MB at most.
      - It is kept in a Secret. If omitted, the runtime environment's counts, or else the stored one stays.
    type: path
  artifacts:
    description: Refused, since no task waits for a cron job's jobs to fetch their files. Have them write to a volume.
    type: list
    elements: str
    version_added: 0.3.0
  wait:
    description: Whether to wait until the keeper is Ready.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait for the keeper, and for a job's cluster to become Ready or to go.
    type: int
    default: 600
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.manifest
  - rayops.k8s.lifecycle.recovery
  - rayops.k8s.lifecycle.search_path
  - rayops.k8s.lifecycle.settings
"""

EXAMPLES = r"""
- name: Train every night, from a local folder
  rayops.k8s.ray_cron_job:
    src: nightly.yaml
    working_dir: src/
    history_limit: 7

- name: Start no more jobs for now
  rayops.k8s.ray_cron_job:
    name: nightly
    state: suspended
"""

RETURN = r"""
cron_job:
  description:
    - The cron job, shaped like a RayCronJob. Null with O(state=absent).
    - Its C(status) has C(nextScheduleTimes), and where they apply C(lastScheduleTime), C(lastSuccessfulTime) and the
      names of the C(active) jobs.
  returned: success
  type: dict
jobs:
  description: Its jobs as they are stored, oldest first, each shaped like a RayJob.
  returned: success
  type: list
  elements: dict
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
  returned: success
  type: dict
  version_added: 0.3.0
  contains:
    ray_cron_job:
      description: The cron job's C(name), C(namespace) and C(status).
      type: dict
"""

from ..module_utils._ansible.cron_jobs import ray_cron_job
from ..module_utils._ansible.options import (
    APPROVAL,
    CONNECTION,
    KEEPER,
    LOCAL_CODE,
    MANIFEST,
    MANIFEST_RULES,
    RECOVERY,
    SETTINGS,
    WAIT,
)
from ..module_utils._ansible.summaries import of_cron_job
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **KEEPER,
    **LOCAL_CODE,
    **MANIFEST,
    **RECOVERY,
    **SETTINGS,
    **WAIT,
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "suspended", "absent"]},
    "concurrency": {"type": "str", "choices": ["forbid", "replace", "allow"]},
    "history_limit": {"type": "int"},
    "artifacts": {"type": "list", "elements": "str"},
}
TASK = Task(ray_cron_job, ARGUMENTS, MANIFEST_RULES, summarise=of_cron_job)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
