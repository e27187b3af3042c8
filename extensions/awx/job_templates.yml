---
# The job templates that configure.yml loads. Counts are text, because AWX refuses an empty answer to an integer
# question, and switches are choices, because surveys have no boolean. A switch with no default is text too, because
# AWX refuses an empty choice. `workflow` names a preview, an approval and a run of that template, and `preview` the
# template of its first node.
- name: Deploy a Ray cluster
  description: Creates or updates a cluster, and replaces lost Pods
  playbook: playbooks/deploy_raycluster.yml
  workflow: Review and deploy a Ray cluster
  preview: Preview the deploy of a Ray cluster
  survey:
    - &manifest_file
      variable: raycluster_src
      question_name: Manifest file
      question_description: The path of a RayCluster manifest in the project.
      type: text
      required: false
    - &manifest
      variable: raycluster_definition
      question_name: Manifest
      question_description: A RayCluster manifest, in place of a file. AWX shows it to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &patches
      variable: raycluster_patches
      question_name: Patches
      question_description: Partial manifests to merge into it, as YAML. AWX shows them to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &name_or_manifests
      variable: raycluster_name
      question_name: Name
      question_description: By default, the name in the manifest.
      type: text
      required: false
    - &namespace_or_manifests
      variable: raycluster_namespace
      question_name: Namespace
      question_description: By default the manifest's, else the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - &image
      variable: raycluster_image
      question_name: Image
      question_description: The image of every container that runs Ray. With a name, it needs no manifest.
      type: text
      required: false
    - &workers
      variable: raycluster_workers
      question_name: Workers
      question_description: With an image, the number of workers. By default 1 at first, then the live count.
      type: text
      required: false
    - variable: raycluster_allow_head_restart
      question_name: Allow a head restart
      question_description: Let a change restart the head, which can end all running work.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: raycluster_adopt
      question_name: Take over from KubeRay
      question_description: If KubeRay manages a cluster of this name, take it over with its running Pods.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - &keeper
      variable: raycluster_keeper
      question_name: Keeper
      question_description: Whether lost Pods return between runs, as true, false or auto. By default, as it is now.
      type: text
      required: false
    - &cause
      variable: raycluster_change_cause
      question_name: Cause
      question_description: Why, for the history.
      type: text
      required: false
    - &drain_timeout
      variable: raycluster_drain_timeout
      question_name: Drain timeout
      question_description: Seconds that a worker gets to finish its work. By default 300.
      type: text
      required: false
    - &drain_notice
      variable: raycluster_drain_notice
      question_name: Drain notice
      question_description: Seconds that a worker's actors get before it goes. By default they are waited for.
      type: text
      required: false
    - &force
      variable: raycluster_force
      question_name: Force
      question_description: Remove a worker even if its work is lost.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - &timeout
      variable: raycluster_wait_timeout
      question_name: Timeout
      question_description: Seconds to wait. By default 600.
      type: text
      required: false

- name: Check a Ray cluster for drift
  description: Fails if a deploy would change anything. Writes nothing
  playbook: playbooks/check_raycluster_drift.yml
  job_type: check
  survey:
    - *manifest_file
    - *manifest
    - *patches
    - *name_or_manifests
    - *namespace_or_manifests
    - *image
    - *workers
    - *keeper

- name: Scale a Ray cluster
  description: Sets a group's count, or removes named workers
  playbook: playbooks/scale_raycluster.yml
  survey:
    - &cluster
      variable: raycluster_name
      question_name: Cluster
      question_description: The cluster's name.
      type: text
      required: true
    - &namespace
      variable: raycluster_namespace
      question_name: Namespace
      question_description: The cluster's namespace.
      type: text
      required: true
    - variable: raycluster_group
      question_name: Worker group
      question_description: Not needed if there is only one, or if the named workers tell it.
      type: text
      required: false
    - variable: raycluster_replicas
      question_name: Replicas
      question_description: The final count.
      type: text
      required: false
    - variable: raycluster_workers_to_delete
      question_name: Workers to remove
      question_description: Pod names, one a line.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - *drain_timeout
    - *drain_notice
    - *force
    - *timeout

- name: Show Ray cluster status
  description: Shows one cluster, or all in the namespace with their Pods
  playbook: playbooks/raycluster_status.yml
  survey:
    - variable: raycluster_name
      question_name: Cluster
      question_description: By default, every cluster.
      type: text
      required: false
    - *namespace
    - variable: raycluster_wait_for
      question_name: Wait for
      question_description: A condition of the named cluster, such as Ready.
      type: text
      required: false
    - *timeout

- name: Suspend a Ray cluster
  description: Deletes the Pods once their work has ended, and keeps the spec
  playbook: playbooks/suspend_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - &group_or_all
      variable: raycluster_group
      question_name: Worker group
      question_description: By default, the whole cluster.
      type: text
      required: false
    - *drain_timeout
    - *force
    - *timeout

- name: Restart a Ray cluster
  description: Replaces the workers a few at a time, and drains each first
  playbook: playbooks/restart_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - *group_or_all
    - &with_head
      variable: raycluster_allow_head_restart
      question_name: Restart the head
      question_description: Whether the head may be replaced, as true or false. By default false.
      type: text
      required: false
    - *drain_timeout
    - *drain_notice
    - *force
    - *timeout

- name: Roll a Ray cluster back
  description: Goes back to an earlier revision of the spec, and keeps the counts
  playbook: playbooks/rollback_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - variable: raycluster_revision
      question_name: Revision
      question_description: The number of a revision. By default, the last earlier one that succeeded.
      type: text
      required: false
    - *cause
    - *with_head
    - *drain_timeout
    - *drain_notice
    - *force
    - *timeout

- name: Move Ray workers off nodes
  description: Drains and replaces the workers of every cluster in a namespace that are on the nodes
  playbook: playbooks/evacuate_nodes.yml
  survey:
    - variable: raycluster_nodes
      question_name: Nodes
      question_description: Their names, with commas. They add to those of earlier evacuations, and [] frees them all.
      type: text
      required: false
    - variable: raycluster_free_nodes
      question_name: Nodes to free
      question_description: Evacuated nodes that new Pods may use again, with commas.
      type: text
      required: false
    - *namespace
    - *with_head
    - *drain_timeout
    - *drain_notice
    - *force
    - *timeout

- name: Resume a Ray cluster
  description: Starts a suspended cluster or group again
  playbook: playbooks/resume_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - *group_or_all
    - *timeout

- name: Collect Ray cluster logs
  description: Puts an archive of status, events and logs into the job's artifacts
  playbook: playbooks/collect_raycluster_logs.yml
  extra_vars:
    ray_logs_attach_bytes: 4194304
  survey:
    - *cluster
    - *namespace
    - variable: raycluster_dest
      question_name: Folder
      question_description: A mounted folder that outlives the job. Needed for an archive above 4 MiB.
      type: text
      required: false

- name: Hand a Ray cluster back to KubeRay
  description: The operator carries on with the same Pods
  playbook: playbooks/release_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - *with_head
    - *timeout

- name: Tear down a Ray cluster
  description: Removes all that the cluster owns, without a drain
  playbook: playbooks/teardown_raycluster.yml
  survey:
    - *cluster
    - *namespace
    - *timeout

- name: Run a Ray job
  description: Runs a job once, and fails if the job does
  playbook: playbooks/run_rayjob.yml
  survey:
    - variable: rayjob_src
      question_name: Manifest file
      question_description: The path of a RayJob manifest in the project.
      type: text
      required: false
    - variable: rayjob_definition
      question_name: Manifest
      question_description: A RayJob manifest, in place of a file. AWX shows it to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &job_patches
      variable: rayjob_patches
      question_name: Patches
      question_description: Partial manifests to merge into it, as YAML. AWX shows them to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - variable: rayjob_name
      question_name: Name
      question_description: By default, the name in the manifest.
      type: text
      required: false
    - variable: rayjob_namespace
      question_name: Namespace
      question_description: By default the manifest's, else the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - variable: rayjob_entrypoint
      question_name: Command
      question_description: Such as python train.py.
      type: text
      required: false
    - variable: rayjob_cluster
      question_name: Cluster
      question_description: An existing cluster to run on.
      type: text
      required: false
    - variable: rayjob_image
      question_name: Image
      question_description: With no manifest and no cluster, the Ray image of a cluster made for the job.
      type: text
      required: false
    - variable: rayjob_workers
      question_name: Workers
      question_description: With an image, the number of workers. By default 1.
      type: text
      required: false
    - variable: rayjob_working_dir
      question_name: Folder to upload
      question_description: The path of a folder in the project.
      type: text
      required: false
    - variable: rayjob_runtime_env
      question_name: Runtime environment
      question_description: Ray's runtime environment, as YAML.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &recoveries
      variable: rayjob_max_recoveries
      question_name: Recoveries
      question_description: How often a job starts again after it has lost a Pod or a node. By default, as it is now, or 0.
      type: text
      required: false
    - variable: rayjob_rerun
      question_name: Run again
      question_description: Run the job anew although nothing has changed.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: rayjob_allow_restart
      question_name: Allow a restart
      question_description: Let a change stop the job while it still runs, and start it anew.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: rayjob_state
      question_name: State
      question_description: One of present, suspended, stopped and absent. By default, the job runs.
      type: text
      required: false
    - variable: rayjob_wait
      question_name: Wait
      question_description: Whether to wait for the job to end, as true or false. By default true.
      type: text
      required: false
    - variable: rayjob_keeper
      question_name: Keeper
      question_description: Whether lost Pods return between runs, as true, false or auto. By default, as it is now.
      type: text
      required: false
    - variable: rayjob_wait_timeout
      question_name: Timeout
      question_description: Seconds to wait in all.
      type: text
      required: false

- name: Schedule a Ray job
  description: Stores a cron job, whose jobs the keeper starts. The first run takes the namespace's admin role
  playbook: playbooks/schedule_rayjob.yml
  survey:
    - variable: rayjob_src
      question_name: Manifest file
      question_description: The path of a RayCronJob manifest in the project.
      type: text
      required: false
    - variable: rayjob_definition
      question_name: Manifest
      question_description: A RayCronJob manifest, in place of a file. AWX shows it to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - *job_patches
    - variable: rayjob_name
      question_name: Name
      question_description: By default, the name in the manifest.
      type: text
      required: false
    - variable: rayjob_namespace
      question_name: Namespace
      question_description: By default the manifest's, else the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - variable: rayjob_working_dir
      question_name: Folder to upload
      question_description: The path of a folder in the project.
      type: text
      required: false
    - variable: rayjob_state
      question_name: State
      question_description: One of present, suspended and absent. By default, as it is now.
      type: text
      required: false
    - variable: rayjob_concurrency
      question_name: Overlap
      question_description: One of forbid, replace and allow. By default, as it is now, or forbid.
      type: text
      required: false
    - *recoveries
    - variable: rayjob_history_limit
      question_name: History
      question_description: How many finished jobs are kept. By default, as it is now, or 3.
      type: text
      required: false

- name: Show a Ray job
  description: Prints the attempts, causes and log of a job, or of a cron job's last one
  playbook: playbooks/show_rayjob.yml
  survey:
    - variable: rayjob_name
      question_name: Name
      question_description: The name of the job or of the cron job.
      type: text
      required: true
    - variable: rayjob_namespace
      question_name: Namespace
      question_description: By default the kubeconfig's, else the namespace named default.
      type: text
      required: false

- name: Show the status of all Ray work
  description: Shows clusters, jobs, services and cron jobs, with their last results and the hours that they have held
  playbook: playbooks/ray_status.yml
  survey:
    - variable: ray_namespaces
      question_name: Namespaces
      question_description: With commas. By default the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - variable: ray_name
      question_name: Name
      question_description: By default, everything.
      type: text
      required: false
    - variable: ray_history
      question_name: History
      question_description: Whether to show all revisions, attempts, jobs and incidents.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"

- name: Deploy a Ray service
  description: Deploys or upgrades Ray Serve applications
  playbook: playbooks/deploy_rayservice.yml
  workflow: Review and deploy a Ray service
  preview: Preview the deploy of a Ray service
  survey:
    - &service_file
      variable: rayservice_src
      question_name: Manifest file
      question_description: The path of a RayService manifest in the project.
      type: text
      required: false
    - &service_manifest
      variable: rayservice_definition
      question_name: Manifest
      question_description: A RayService manifest, in place of a file. AWX shows it to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &service_patches
      variable: rayservice_patches
      question_name: Patches
      question_description: Partial manifests to merge into it, as YAML. AWX shows them to all who can see the job.
      type: textarea
      required: false
      min: 0
      max: 1000000
    - &service_name
      variable: rayservice_name
      question_name: Name
      question_description: By default, the name in the manifest.
      type: text
      required: false
    - &service_namespace
      variable: rayservice_namespace
      question_name: Namespace
      question_description: By default the manifest's, else the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - variable: rayservice_state
      question_name: State
      question_description: Either present or suspended. By default, as it is now.
      type: text
      required: false
    - variable: rayservice_working_dir
      question_name: Folder to upload
      question_description: The path of a folder in the project, with the applications' code.
      type: text
      required: false
    - variable: rayservice_canary
      question_name: Canary
      question_description: 'To move the traffic in steps, JSON such as {"steps": [10, 50]}.'
      type: text
      required: false
    - variable: rayservice_smoke_test
      question_name: Smoke test
      question_description: 'A request that the new version must answer first, as JSON such as {"path": "/predict"}.'
      type: text
      required: false
    - variable: rayservice_analysis
      question_name: Analysis
      question_description: 'How its answers are judged, as JSON such as {"seconds": 120}. By default 30 seconds.'
      type: text
      required: false
    - &service_cause
      variable: rayservice_change_cause
      question_name: Cause
      question_description: Why, for the history.
      type: text
      required: false
    - variable: rayservice_keeper
      question_name: Keeper
      question_description: Whether lost Pods return between runs, as true, false or auto. By default, as it is now.
      type: text
      required: false
    - &service_timeout
      variable: rayservice_wait_timeout
      question_name: Timeout
      question_description: Seconds to wait.
      type: text
      required: false

- name: Promote the release of a Ray service
  description: Takes a paused canary through its remaining steps
  playbook: playbooks/promote_rayservice.yml
  survey:
    - *service_name
    - *service_namespace
    - *service_file
    - *service_manifest
    - *service_patches
    - *service_timeout

- name: Abort the release of a Ray service
  description: Gives the traffic and the workers back to the old version
  playbook: playbooks/abort_rayservice.yml
  survey:
    - *service_name
    - *service_namespace
    - *service_file
    - *service_manifest
    - *service_patches
    - *service_cause
    - *service_timeout

- name: Roll a Ray service back
  description: Deploys an earlier revision of the spec
  playbook: playbooks/rollback_rayservice.yml
  survey:
    - variable: rayservice_name
      question_name: Service
      question_description: The service's name.
      type: text
      required: true
    - variable: rayservice_namespace
      question_name: Namespace
      question_description: The service's namespace.
      type: text
      required: true
    - variable: rayservice_revision
      question_name: Revision
      question_description: The number of a revision. By default, the last earlier one that succeeded.
      type: text
      required: false
    - *service_cause
    - *service_timeout

- name: Tear down a Ray service
  description: Removes a service, its clusters and its Services
  playbook: playbooks/teardown_rayservice.yml
  survey:
    - variable: rayservice_name
      question_name: Service
      question_description: The service's name.
      type: text
      required: true
    - variable: rayservice_namespace
      question_name: Namespace
      question_description: The service's namespace.
      type: text
      required: true
    - *service_timeout

- name: Apply a repository of Ray manifests
  description: Makes a namespace match folders of manifests
  playbook: playbooks/apply_ray.yml
  workflow: Review and apply a repository of Ray manifests
  preview: Preview a repository of Ray manifests
  survey:
    - &sources
      variable: ray_src
      question_name: Folders and files
      question_description: Their paths in the project, with commas.
      type: text
      required: false
    - &their_namespace
      variable: ray_namespace
      question_name: Namespace
      question_description: By default the manifests', else the kubeconfig's, else the namespace named default.
      type: text
      required: false
    - &set
      variable: ray_set
      question_name: Set
      question_description: A name for all that the manifests hold, by which a later run finds what has left them.
      type: text
      required: false
    - variable: ray_prune
      question_name: Prune
      question_description: Remove what has left the set.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: ray_force
      question_name: Force
      question_description: Prune, or remove a worker, even if running work is lost.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: ray_allow_head_restart
      question_name: Allow a head restart
      question_description: Let a change restart a head, which can end all running work.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: ray_allow_restart
      question_name: Allow a restart of a job
      question_description: Let a change stop a job while it still runs, and start it anew.
      type: multiplechoice
      required: false
      choices: ["false", "true"]
      default: "false"
    - variable: ray_change_cause
      question_name: Cause
      question_description: Why, for the history.
      type: text
      required: false
    - variable: ray_wait_timeout
      question_name: Timeout
      question_description: Seconds to wait for each object. By default 600.
      type: text
      required: false

- name: Check a repository of Ray manifests for drift
  description: Fails if the namespace differs, a Pod is stale or something has left the set. Writes nothing
  playbook: playbooks/check_ray_drift.yml
  job_type: check
  survey:
    - *sources
    - *their_namespace
    - *set

- name: Install the Ray CRD
  description: Installs the optional RayCluster CRD. Takes a cluster administrator
  playbook: playbooks/install_ray_crd.yml
  needs_admin: true
  survey:
    - variable: ray_crd_state
      question_name: State
      question_description: Install the CRD and its roles, or remove them.
      type: multiplechoice
      required: false
      choices: [present, absent]
      default: present
