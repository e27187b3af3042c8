"""Options of the modules that change a cluster."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Returns the actions of a real run, after the same checks, and stores nothing.
    support: full
  diff_mode:
    description: Shows the plan, with the fields that restart Pods.
    support: full
"""

    MANIFEST = r"""
options:
  src:
    description:
      - Path of a manifest file on the control node, in YAML or JSON. It may be encrypted with Ansible Vault.
      - It is not templated. A relative path is looked up like any file of a task, then in the current folder.
      - Other documents in the file are applied if they differ. They are not owned and never deleted.
    type: path
  definition:
    description:
      - The manifest as a mapping, a list of documents or text, in place of O(src).
      - Ansible may log a task's arguments, so set C(no_log) on the task if this holds a credential.
    type: raw
  patches:
    description:
      - A list of partial manifests, as mappings or text, that are merged into O(src) or O(definition) in order.
      - Worker groups are matched by C(groupName), containers and other lists by C(name). V(null) removes a field.
      - A patch for a group or container that the manifest lacks is an error, unless it is complete.
    type: raw
  image:
    description: With O(src) or O(definition), the image of every container that runs Ray. It wins over O(patches).
    type: str
"""

    SEARCH_PATH = r"""
options:
  search_path:
    description:
      - The folders, on the host that runs the module, in which a relative path of the runtime environment is looked
        for if O(working_dir) does not have it.
      - By default, those of the playbook and of your role, their C(files) folders and the current folder. A task on
        another host has none.
    type: list
    elements: path
    version_added: 0.3.0
"""

    WAIT = r"""
options:
  wait:
    description:
      - Whether to wait for the end state, such as Ready Pods.
      - V(false) skips only that last wait. Drains and the batches of a rollout still run to their end.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait. The time starts anew after each drain and each batch of a rollout.
    type: int
    default: 600
"""

    QUEUE = r"""
options:
  queue_timeout:
    description:
      - Seconds to wait, in all, for Kueue to admit Pods. They count towards no other timeout.
      - The task then fails, and the cluster keeps its place in the queue.
    type: int
    default: 86400
"""

    ROLLOUT = r"""
options:
  max_unavailable:
    description: How many of a group's replicas a rollout may take away at once, as a count or a percentage.
    type: raw
    default: 1
  max_surge:
    description: How many replicas a rollout may add above a group's count, as a count or a percentage.
    type: raw
    default: 0
  drain_timeout:
    description: Seconds to wait for a worker's work to end. Then the task fails and leaves the Pod, unless O(force).
    type: int
    default: 300
  drain_notice:
    description:
      - Seconds that a worker with actors or a placement group gets before it goes. Ray is told that deadline, so that
        Ray Train can save a checkpoint and go on elsewhere.
      - What still runs on that worker at the deadline is ended. With V(0), the task waits for such a worker.
    type: int
    default: 0
    version_added: 0.3.0
  force:
    description:
      - Delete a worker that still has work at O(drain_timeout), and any worker when Ray cannot be asked.
      - That work is lost.
    type: bool
    default: false
"""

    SETTINGS = r"""
options:
  cluster_domain:
    description: The Kubernetes cluster's DNS suffix. V(cluster.local) for a new cluster.
    type: str
  wait_for_gcs:
    description: Whether workers get the init container C(wait-gcs-ready). V(true) for a new cluster.
    type: bool
  wait_for_gcs_resources:
    description: The C(requests) and C(limits) of that init container. An empty mapping restores the default.
    type: dict
  inject_probes:
    description: Whether Ray containers without probes of their own get them. V(true) for a new cluster.
    type: bool
  login_shell:
    description: Whether generated commands run in a login shell. V(false) for a new cluster.
    type: bool
  head_cluster_ip:
    description: Whether the head Service gets a cluster IP in place of being headless. V(false) for a new cluster.
    type: bool
  batch_scheduler:
    description: The gang scheduler to prepare Pods for. V(none) for a new cluster.
    type: str
    choices: [none, volcano, yunikorn, kai-scheduler, scheduler-plugins]
  pod_disruption_budget:
    description:
      - Makes a PodDisruptionBudget, from C(max_unavailable) or C(min_available), as a count or a percentage.
      - An empty mapping restores the default. That is none, but for a RayService with the keeper, whose serving
        workers are evicted one at a time.
    type: dict
  protect_from_drain:
    description:
      - Whether evictions, as by C(kubectl drain), are refused for the head and for workers while they have work.
      - It needs the keeper. V(false) for a new cluster.
    type: bool
    version_added: 0.3.0
  pod_monitor:
    description:
      - Whether to make a PodMonitor, with which the Prometheus Operator scrapes every Ray Pod with the cluster's token.
      - V(true), V(false), or a mapping with the PodMonitor's C(labels) and its C(interval). V(false) for a new cluster.
    type: raw
  redis_cleanup:
    description: Whether a teardown removes the cluster's keys from Redis. V(true) for a new cluster.
    type: bool
  ingress_on_openshift:
    description: Whether C(enableIngress) makes an Ingress on OpenShift too, not a Route. V(false) for a new cluster.
    type: bool
notes:
  - Settings such as O(cluster_domain) are stored with the cluster, and stay as they are when a later task omits them.
"""

    REVISIONS = r"""
options:
  revision:
    description:
      - Roll back to this revision of the stored history, a number or V(previous). Give O(name), and no manifest.
      - V(previous) is the last earlier revision that succeeded.
      - The live counts stay, and so do the manifest's other documents.
    type: raw
  change_cause:
    description: Why, for the history, if this run changes the spec or a setting.
    type: str
  restart_on_config_change:
    description:
      - Whether Pods that started with an older value of a Secret or ConfigMap are replaced, and not only named.
      - Their groups are rolled. A RayService gets a new cluster.
    type: bool
    default: false
"""

    KEEPER = r"""
options:
  record:
    description:
      - The kind of object that holds the cluster's spec and status. A cluster keeps its kind.
      - V(auto) is a RayCluster where M(rayops.k8s.ray_crd) has installed its CRD, and a ConfigMap otherwise.
      - V(custom_resource) also works with KubeRay's CRD, but only where no operator watches the namespace.
    type: str
    choices: [auto, configmap, custom_resource]
    default: auto
  keeper:
    description:
      - V(true), V(false) or V(auto), for whether a small Deployment replaces lost Pods between runs, finishes an
        interrupted change, sees a job to its end, and keeps a RayService serving.
      - V(auto), which a new record has, turns it on wherever it may be installed and the quota has room, and
        otherwise says what is missing. If omitted, the stored choice stays.
      - It needs the namespace's C(admin) role, or O(keeper_service_account).
    type: raw
  keeper_image:
    description: The keeper's image, with Python 3.9 or later and urllib3. By default, its first cluster's Ray image.
    type: str
  keeper_service_account:
    description: A ServiceAccount made beforehand for the keeper. No Role is then made for it.
    type: str
"""

    RECOVERY = r"""
options:
  max_recoveries:
    description:
      - How often a job starts again after it has lost its head, a worker or a node. With more than 0, the manifest's
        C(backoffLimit) counts only the program's own failures, which include running out of memory.
      - The job finds its checkpoint by the variables C(RAYOPS_JOB_ID) and C(RAYOPS_ATTEMPT).
      - It starts as 0. If omitted, the stored number stays.
    type: int
    version_added: 0.3.0
  retry_in_place:
    description:
      - Whether a job's next attempt keeps the job's own cluster, if that still has its head.
      - It starts as V(false). If omitted, the stored choice stays.
    type: bool
    version_added: 0.3.0
  fail_on_exit_codes:
    description:
      - The exit codes that end a job whatever C(backoffLimit) allows.
      - If omitted, the stored ones stay. An empty list removes them.
    type: list
    elements: int
    version_added: 0.3.0
"""

    APPROVAL = r"""
options:
  approved_plan:
    description:
      - The C(plan.digest) of a preview. A run that would make another edit, or disturb more, fails before any write.
      - Healing and the autoscaler's counts do not void it, and an interrupted run can be finished under it.
    type: str
    version_added: 0.3.0
"""
