---
# Counts and switches are `raw`: a survey's unanswered question is empty text, which the stricter types reject.
argument_specs:
  main:
    short_description: Run a job on Ray, once
    description:
      - The job comes from O(rayjob_src) or O(rayjob_definition), or from O(rayjob_name) and O(rayjob_entrypoint)
        with either O(rayjob_cluster) or O(rayjob_image).
      - A variable that is unset or empty is left out, so the default of M(rayops.k8s.ray_job) applies.
      - An option of that module that is not listed here is a variable too, behind C(rayjob_). The other
        connection options are not; they come from the C(K8S_AUTH_*) environment variables.
    options:
      rayjob_src:
        type: path
        description: A RayJob manifest on the control node. Jinja in it is not evaluated.
      rayjob_definition:
        type: raw
        description: A RayJob manifest as a mapping, a list of documents or text.
      rayjob_patches: &patches
        type: raw
        description: A list of partial manifests that are merged into the manifest, in order.
      rayjob_name:
        type: str
        description: The job's name. By default, the name in the manifest.
      rayjob_namespace: &namespace
        type: str
        description: The job's namespace. By default the manifest's, else the kubeconfig context's.
      rayjob_kubeconfig: &kubeconfig
        type: raw
        description: The path of a kubeconfig file, or its content as a mapping.
      rayjob_context: &context
        type: str
        description: The kubeconfig context to use.
      rayjob_cluster:
        type: str
        description: An existing cluster to run on.
      rayjob_entrypoint:
        type: str
        description: The command to run.
      rayjob_runtime_env:
        type: raw
        description: Ray's runtime environment, as a mapping or as YAML text.
      rayjob_working_dir: &working_dir
        type: str
        description: A folder on the control node to upload.
      rayjob_state:
        type: str
        description: C(present), C(suspended), C(stopped) or C(absent).
      rayjob_rerun:
        type: raw
        description: Whether to run the job anew although nothing has changed.
      rayjob_allow_restart:
        type: raw
        description: Whether a change of what is run, or where, may stop the job while it still runs.
      rayjob_approved_plan:
        type: str
        description: The digest of a preview. A run that would do more, or something else, is refused, and so is an empty digest.
      rayjob_wait:
        type: raw
        description: Whether to wait for the job to end.
      rayjob_wait_timeout:
        type: raw
        description: How many seconds to wait in all.
      rayjob_cluster_timeout:
        type: raw
        description: How many seconds to wait for the job's own cluster.
      rayjob_log_dest:
        type: str
        description: A file to save the finished job's log in.
      rayjob_artifacts:
        type: raw
        description: Patterns of the files to bring back from the job's working folder, as a list or with commas.
      rayjob_artifacts_dest:
        type: str
        description: The folder that gets those files.
      rayjob_bundle_dest:
        type: str
        description: A folder that gets an archive of all Pods' and Ray's logs after each attempt.
      rayjob_max_recoveries: &max_recoveries
        type: raw
        description: How often a job starts again after it has lost its head, a worker or a node.
      rayjob_retry_in_place: &retry_in_place
        type: raw
        description: Whether a job's next attempt keeps a healthy cluster.
      rayjob_fail_on_exit_codes: &fail_on_exit_codes
        type: raw
        description: The exit codes that end a job at once, as a list or with commas.
      rayjob_record: &record
        type: str
        description: Where the job's cluster is recorded, C(auto), C(configmap) or C(custom_resource).
      rayjob_keeper: &keeper
        type: raw
        description: Whether the keeper heals the cluster and cleans up between runs.
      rayjob_keeper_image: &keeper_image
        type: str
        description: The keeper's image.
      rayjob_keeper_service_account: &keeper_service_account
        type: str
        description: A ServiceAccount made beforehand for the keeper.
      rayjob_cluster_domain: &cluster_domain
        type: str
        description: The DNS domain of the Kubernetes cluster.
      rayjob_wait_for_gcs: &wait_for_gcs
        type: raw
        description: Whether workers get the init container C(wait-gcs-ready).
      rayjob_wait_for_gcs_resources: &wait_for_gcs_resources
        type: raw
        description: The C(requests) and C(limits) of C(wait-gcs-ready), as a mapping.
      rayjob_inject_probes: &inject_probes
        type: raw
        description: Whether Ray containers without probes get them.
      rayjob_login_shell: &login_shell
        type: raw
        description: Whether Ray is started from a login shell.
      rayjob_head_cluster_ip: &head_cluster_ip
        type: raw
        description: Whether the head Service gets a cluster IP instead of being headless.
      rayjob_batch_scheduler: &batch_scheduler
        type: str
        description: The gang scheduler, such as C(volcano).
      rayjob_pod_disruption_budget: &pod_disruption_budget
        type: raw
        description: The workers' C(max_unavailable) or C(min_available), as a mapping.
      rayjob_redis_cleanup: &redis_cleanup
        type: raw
        description: Whether a teardown removes the cluster's keys from Redis.
      rayjob_ingress_on_openshift: &ingress_on_openshift
        type: raw
        description: Whether C(enableIngress) makes an Ingress on OpenShift too.
      rayjob_image:
        type: str
        description: The image of every container that runs Ray. Without a manifest, a cluster is made for the job and removed after it.
      rayjob_workers:
        type: raw
        description: With O(rayjob_image), the number of workers. By default 1.

  schedule:
    short_description: Run a job on Ray on a schedule
    description:
      - The keeper starts the jobs. The variables are the options of M(rayops.k8s.ray_cron_job), behind C(rayjob_).
    options:
      rayjob_src:
        type: path
        description: A RayCronJob manifest on the control node. Jinja in it is not evaluated.
      rayjob_definition:
        type: raw
        description: A RayCronJob manifest as a mapping, a list of documents or text.
      rayjob_name:
        type: str
        description: The cron job's name. By default, the name in the manifest.
      rayjob_state:
        type: str
        description: C(present), C(suspended) or C(absent).
      rayjob_concurrency:
        type: str
        description: What a tick does while an earlier job runs, C(forbid), C(replace) or C(allow).
      rayjob_history_limit:
        type: raw
        description: How many finished jobs are kept.
      rayjob_image:
        type: str
        description: The image of every container that runs Ray, in place of the manifest's.
      rayjob_approved_plan:
        type: str
        description: The digest of a preview. A run that would do more, or something else, is refused, and so is an empty digest.
      rayjob_wait:
        type: raw
        description: Whether to wait until the keeper is Ready.
      rayjob_wait_timeout:
        type: raw
        description: How many seconds to wait for the keeper, and for a job's cluster.
      rayjob_artifacts:
        type: raw
        description: Refused, since no task waits to fetch the jobs' files. Have them write to a volume.
      rayjob_max_recoveries: *max_recoveries
      rayjob_retry_in_place: *retry_in_place
      rayjob_fail_on_exit_codes: *fail_on_exit_codes
      rayjob_patches: *patches
      rayjob_namespace: *namespace
      rayjob_kubeconfig: *kubeconfig
      rayjob_context: *context
      rayjob_working_dir: *working_dir
      rayjob_record: *record
      rayjob_keeper: *keeper
      rayjob_keeper_image: *keeper_image
      rayjob_keeper_service_account: *keeper_service_account
      rayjob_cluster_domain: *cluster_domain
      rayjob_wait_for_gcs: *wait_for_gcs
      rayjob_wait_for_gcs_resources: *wait_for_gcs_resources
      rayjob_inject_probes: *inject_probes
      rayjob_login_shell: *login_shell
      rayjob_head_cluster_ip: *head_cluster_ip
      rayjob_batch_scheduler: *batch_scheduler
      rayjob_pod_disruption_budget: *pod_disruption_budget
      rayjob_redis_cleanup: *redis_cleanup
      rayjob_ingress_on_openshift: *ingress_on_openshift

  show:
    short_description: Show the story and the log of a job, or of a cron job's last one
    description:
      - It changes nothing.
    options:
      rayjob_name:
        type: str
        description: The name of the job or of the cron job.
      rayjob_namespace: *namespace
      rayjob_kubeconfig: *kubeconfig
      rayjob_context: *context
