#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: ray_job
version_added: 0.1.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Run a job on Ray, once
description:
  - Runs a KubeRay C(RayJob) on a cluster of its own or an existing one, and prints its log as it goes.
  - Running the task again reports the same job, or picks it up where an interrupted run left it.
  - A change of what is run, or where, runs the job anew. While it still runs, that takes O(allow_restart).
  - The counts and bounds of its worker groups change in place. A job that does not succeed fails the task.
options:
  name:
    description: The job's name. Alone, it means the stored job.
    type: str
  cluster:
    description: An existing cluster to run on, in place of the manifest's.
    type: str
  entrypoint:
    description: The command, in place of the manifest's. Only the shell on the cluster reads it.
    type: str
  runtime_env:
    description:
      - Ray's runtime environment, as a mapping or as YAML text. Each of its keys replaces the manifest's.
      - Local paths under C(pip), C(uv), C(conda) and C(py_modules) are looked for in O(working_dir), then in
        O(search_path).
    type: raw
  working_dir:
    description:
      - A folder or a zip file on the control node, which is uploaded. Each attempt runs in a copy of its own.
      - C(.gitignore), C(.rayignore) and the runtime environment's C(excludes) are honoured, with the package pathspec.
    type: path
  state:
    description:
      - V(present) runs the job, and starts a suspended one over. If omitted, the manifest's C(suspend) decides.
      - V(suspended) stops it and removes its cluster. V(stopped) ends it for good.
      - V(absent) stops it and removes all that it owns.
    type: str
    choices: [present, suspended, stopped, absent]
  rerun:
    description: Run the job anew although nothing has changed. One that still runs is stopped first.
    type: bool
    default: false
  allow_restart:
    description: Whether a change of what is run, or where, may stop the job while it still runs.
    type: bool
    default: false
    version_added: 0.3.0
  wait:
    description: Whether to wait for the job to end. V(false) returns once it is submitted.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait in all. The task then fails, and the job goes on.
    type: int
    default: 86400
  cluster_timeout:
    description: Seconds to wait for the job's own cluster to become Ready, or to go.
    type: int
    default: 600
  log_dest:
    description: A file, on the host that runs the module, to save the finished job's whole log in before any cleanup.
    type: path
  artifacts:
    description:
      - Patterns, such as C(model/*.pt) or C(**/*.csv), of files and folders under the job's working folder.
      - They are brought back when the job has ended, also if it has failed, and no cleanup is done before that.
      - Only the node that ran the job's driver is read. The limit is 10 GiB in 10,000 files.
    type: list
    elements: str
  artifacts_dest:
    description:
      - The folder, on the host that runs the module, that gets the O(artifacts). It is made if it is missing.
      - The task fails if it does not hold this job's files, and they can no longer be fetched.
    type: path
  bundle_dest:
    description:
      - A folder, on the host that runs the module, that gets an archive of all Pods' and Ray's logs when an attempt has
        ended, and before any cleanup. It is made if it is missing.
    type: path
    version_added: 0.3.0
extends_documentation_fragment:
  - rayops.k8s.connection
  - rayops.k8s.lifecycle.approval
  - rayops.k8s.lifecycle
  - rayops.k8s.lifecycle.queue
  - rayops.k8s.lifecycle.keeper
  - rayops.k8s.lifecycle.manifest
  - rayops.k8s.lifecycle.recovery
  - rayops.k8s.lifecycle.search_path
  - rayops.k8s.lifecycle.settings
"""

EXAMPLES = r"""
- name: Run a script from a local folder on an existing cluster
  rayops.k8s.ray_job:
    name: train
    cluster: demo
    working_dir: src/
    entrypoint: python train.py --epochs 3

- name: Start a RayJob, and leave its cleanup to the keeper
  rayops.k8s.ray_job:
    src: rayjob.yaml
    keeper: true
    wait: false

- name: Train on spot nodes, and start again after up to three losses
  rayops.k8s.ray_job:
    src: rayjob.yaml
    max_recoveries: 3

- name: Stop it
  rayops.k8s.ray_job:
    name: train
    state: stopped
"""

RETURN = r"""
job:
  description:
    - The job, shaped like a RayJob, with C(metadata.generation) and C(status). Null with O(state=absent).
    - The status also has C(exitCode), the C(cause) of a failure, and the number of C(recoveries).
  returned: success, and when the job has failed
  type: dict
logs:
  description: The last 256 KiB of the job's log, with secrets hidden.
  returned: success, and when the job has failed
  type: str
cleanup:
  description: The cleanup that is still to come, or else the last that was done. Null if there is none.
  returned: success, and when the job has failed
  type: dict
  contains:
    policy:
      description: V(DeleteWorkers), V(DeleteCluster) or V(DeleteSelf).
      type: str
    by:
      description: V(done), V(keeper) or V(next run).
      type: str
    due:
      description: When it falls due. Null until the job has ended.
      type: str
artifacts:
  description: The paths of the files that this run brought back.
  returned: success, and when the job has failed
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
  returned: success, and when the job has failed
  type: dict
  version_added: 0.3.0
  contains:
    ray_job:
      description: The job's C(name), C(namespace) and C(status), whether it has C(succeeded), and the task's C(error).
      type: dict
attempts:
  description:
    - The job's attempts, oldest first.
    - Each has its number as C(attempt), C(submission_id), C(cluster), C(started), C(ended), C(outcome), C(cause),
      C(message), C(exit_code), C(failed_work), C(incidents) and the end of its C(log).
  returned: success, and when the job has failed
  type: list
  elements: dict
  version_added: 0.3.0
incidents:
  description:
    - The times that a Ray Pod, its container or a process in it has ended unasked, oldest first.
    - Each has C(time), C(cluster), C(pod), C(node_type), C(group), C(node), C(container), C(reason), C(exit_code),
      C(count), C(message), the end of the container's C(log), and an C(id).
  returned: success, and when the job has failed
  type: list
  elements: dict
  version_added: 0.3.0
bundles:
  description: The paths of the archives in O(bundle_dest) that this run saved or found.
  returned: success, and when the job has failed
  type: list
  elements: str
  version_added: 0.3.0
"""

from ..module_utils._ansible.jobs import ray_job
from ..module_utils._ansible.options import (
    APPROVAL,
    CONNECTION,
    KEEPER,
    LOCAL_CODE,
    MANIFEST,
    MANIFEST_RULES,
    QUEUE,
    RECOVERY,
    SETTINGS,
    WAIT,
)
from ..module_utils._ansible.summaries import of_job
from ..module_utils._ansible.task import Task

ARGUMENTS = {
    **CONNECTION,
    **APPROVAL,
    **QUEUE,
    **KEEPER,
    **LOCAL_CODE,
    **MANIFEST,
    **RECOVERY,
    **SETTINGS,
    "name": {"type": "str"},
    "cluster": {"type": "str"},
    "entrypoint": {"type": "str"},
    "runtime_env": {"type": "raw"},
    "state": {"type": "str", "choices": ["present", "suspended", "stopped", "absent"]},
    "rerun": {"type": "bool", "default": False},
    "allow_restart": {"type": "bool", "default": False},
    "wait": WAIT["wait"],
    "wait_timeout": {"type": "int", "default": 86400},
    "cluster_timeout": {"type": "int", "default": 600},
    "log_dest": {"type": "path"},
    "artifacts": {"type": "list", "elements": "str"},
    "artifacts_dest": {"type": "path"},
    "bundle_dest": {"type": "path"},
}
TASK = Task(ray_job, ARGUMENTS, MANIFEST_RULES, summarise=of_job)


def main() -> None:
    TASK.run_as_module()


if __name__ == "__main__":
    main()
