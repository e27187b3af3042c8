---
# Counts, switches and lists are `raw`: a survey's unanswered question is empty text, which the
# stricter types reject. The modules check every value that is passed on.
argument_specs:
  main:
    short_description: Deploy a Ray cluster, or bring an existing one up to date
    description:
      - The cluster comes from O(raycluster_src), from O(raycluster_definition), or from O(raycluster_name)
        with O(raycluster_image). With O(raycluster_name) alone, the stored spec is used.
      - A variable that is unset or empty is left out, so the default of M(rayops.k8s.ray_cluster) applies.
      - An option of that module that is not listed here is a variable too, behind C(raycluster_). The other
        connection options are not; they come from the C(K8S_AUTH_*) environment variables.
    options:
      <<:
        - &cluster_options
          raycluster_name:
            type: str
            description: The cluster's name. By default, the name in the manifest.
          raycluster_src:
            type: path
            description:
              - A RayCluster manifest on the control node. Jinja in it is not evaluated.
              - A relative path is looked for beside the playbook, then in the current directory.
          raycluster_definition:
            type: raw
            description: A RayCluster manifest as a mapping, a list of documents or text.
          raycluster_patches:
            type: raw
            description: A list of partial manifests that are merged into the manifest, in order.
          raycluster_namespace:
            type: str
            description: The cluster's namespace. By default the manifest's, else the kubeconfig context's.
          raycluster_kubeconfig:
            type: raw
            description: The path of a kubeconfig file, or its content as a mapping.
          raycluster_context:
            type: str
            description: The kubeconfig context to use.
          raycluster_wait_timeout:
            type: raw
            description: How many seconds to wait before failing.
        - &change_options
          raycluster_approved_plan:
            type: str
            description: The digest of a preview. A run that would do more, or something else, is refused, and so is an empty digest.
          raycluster_wait:
            type: raw
            description: Whether to wait until the cluster is ready or, in a teardown, gone.
        - &rollout_options
          raycluster_max_unavailable:
            type: raw
            description: How many of a group's replicas may be down during an update, as a count or a percentage.
          raycluster_drain_notice:
            type: raw
            description: How many seconds the actors of a worker get before it is removed.
          raycluster_max_surge:
            type: raw
            description: How many extra replicas a group may have during an update, as a count or a percentage.
        - &drain_options
          raycluster_drain_timeout:
            type: raw
            description: How many seconds a worker gets to finish its work before it is removed.
          raycluster_force:
            type: raw
            description: Whether to remove a worker even if it cannot be drained.
      raycluster_state:
        type: str
        description: The module's C(state). By default the cluster is made to exist, and a suspension stays.
      raycluster_change_cause: &change_cause
        type: str
        description: Why, for the history.
      raycluster_revision: &revision
        type: raw
        description: The number of the revision to go back to, or C(previous) for the last earlier one that succeeded.
      raycluster_allow_head_restart: &allow_head_restart
        type: raw
        description: Whether a change may restart the running head.
      raycluster_adopt:
        type: raw
        description: Whether to take the cluster over if KubeRay manages it.
      raycluster_replicas_from:
        type: str
        description: Whose replica counts win, C(manifest) or C(live).
      raycluster_cluster_domain:
        type: str
        description: The DNS domain of the Kubernetes cluster.
      raycluster_wait_for_gcs:
        type: raw
        description: Whether workers get the init container C(wait-gcs-ready).
      raycluster_wait_for_gcs_resources:
        type: raw
        description: The C(requests) and C(limits) of C(wait-gcs-ready), as a mapping.
      raycluster_inject_probes:
        type: raw
        description: Whether Ray containers without probes get them.
      raycluster_login_shell:
        type: raw
        description: Whether Ray is started from a login shell.
      raycluster_head_cluster_ip:
        type: raw
        description: Whether the head Service gets a cluster IP instead of being headless.
      raycluster_batch_scheduler:
        type: str
        description: The gang scheduler, such as C(volcano).
      raycluster_pod_disruption_budget:
        type: raw
        description: The workers' C(max_unavailable) or C(min_available), as a mapping.
      raycluster_redis_cleanup:
        type: raw
        description: Whether a teardown removes the cluster's keys from Redis.
      raycluster_ingress_on_openshift:
        type: raw
        description: Whether C(enableIngress) makes an Ingress on OpenShift too, in place of a Route.
      raycluster_record:
        type: str
        description: Where the cluster is recorded, C(auto), C(configmap) or C(custom_resource).
      raycluster_keeper:
        type: raw
        description: Whether the keeper heals the cluster between runs, C(true), C(false) or C(auto).
      raycluster_keeper_image:
        type: str
        description: The keeper's image. By default, a cluster's Ray image.
      raycluster_keeper_service_account:
        type: str
        description: A ServiceAccount made beforehand for the keeper.
      raycluster_image:
        type: str
        description: The image of every container that runs Ray. Without a manifest, the cluster uses token authentication.
      raycluster_ray_version:
        type: raw
        description: Without a manifest, the Ray version in the image, as text.
      raycluster_workers:
        type: raw
        description: Without a manifest, the number of workers. By default a new cluster gets one and an existing one keeps its count.
      raycluster_min_workers:
        type: raw
        description: Without a manifest, the lowest number of workers. By default 0.
      raycluster_max_workers:
        type: raw
        description: Without a manifest, the highest number of workers. By default there is no bound.
      raycluster_head_cpu:
        type: raw
        description: Without a manifest, the head's CPU request. By default C(250m).
      raycluster_head_memory:
        type: raw
        description: Without a manifest, the head's memory request and limit. By default C(3Gi).
      raycluster_head_gpus:
        type: raw
        description: Without a manifest, the head's number of NVIDIA GPUs. The head runs tasks only if it has some.
      raycluster_worker_cpu:
        type: raw
        description: Without a manifest, each worker's CPU request, which Ray rounds up to whole CPUs. By default C(250m).
      raycluster_worker_memory:
        type: raw
        description: Without a manifest, each worker's memory request and limit. By default C(1Gi).
      raycluster_worker_gpus:
        type: raw
        description: Without a manifest, each worker's number of NVIDIA GPUs.

  scale:
    short_description: Change the size of a worker group, or remove named workers
    description: Calls M(rayops.k8s.ray_worker_group). A manifest only supplies the cluster's name and namespace.
    options:
      <<: [*cluster_options, *change_options, *rollout_options, *drain_options]
      raycluster_group:
        type: str
        description: The worker group. Not needed if there is only one, or if the named workers tell it.
      raycluster_replicas:
        type: raw
        description: The final number of replicas.
      raycluster_workers_to_delete:
        type: raw
        description: The worker Pods to remove, as a list or as text with commas or line breaks between the names.
      raycluster_min_replicas:
        type: raw
        description: The group's new lower bound.
      raycluster_max_replicas:
        type: raw
        description: The group's new upper bound.

  status:
    short_description: Show the status of one cluster, or of every cluster in the namespace
    description:
      - Calls M(rayops.k8s.ray_cluster_status). A manifest only supplies the cluster's name and namespace.
      - Without a name or a manifest, calls M(rayops.k8s.ray_cluster_info) and lists every cluster with its Pods.
    options:
      <<: *cluster_options
      raycluster_wait_for:
        type: str
        description: A condition of the named cluster to wait for, such as C(Ready).
      raycluster_namespaces:
        type: raw
        description: The namespaces to list in one table, as a list or with commas.
      raycluster_usage:
        type: raw
        description: Whether to ask Ray what each cluster uses, and print the table. By default, without a name and in a fleet.

  suspend:
    short_description: Delete the Pods of a cluster or of one worker group, and keep the rest
    description: A cluster is suspended once it is idle, and a group is drained.
    options: &state_options
      <<: [*cluster_options, *change_options, *drain_options]
      raycluster_group:
        type: str
        description: One worker group. By default, the whole cluster.

  resume:
    short_description: Start a suspended cluster or worker group again
    description: The stored spec is used. A manifest only supplies the cluster's name and namespace.
    options: *state_options

  restart:
    short_description: Replace the workers of a cluster or of one group, a few at a time and drained
    description: With O(raycluster_allow_head_restart), a whole cluster's head is replaced too.
    options:
      <<: [*state_options, *rollout_options]
      raycluster_allow_head_restart: *allow_head_restart

  rollback:
    short_description: Go back to an earlier revision of a cluster
    description: By default, to the last earlier one that succeeded. A manifest only supplies the cluster's name and namespace.
    options:
      <<: [*cluster_options, *change_options, *rollout_options, *drain_options]
      raycluster_revision: *revision
      raycluster_allow_head_restart: *allow_head_restart
      raycluster_change_cause: *change_cause

  evacuate:
    short_description: Move workers off nodes
    description: Calls M(rayops.k8s.ray_evacuate). Without a name or a manifest, for every cluster in the namespace.
    options:
      <<: [*cluster_options, *change_options, *rollout_options, *drain_options]
      raycluster_allow_head_restart: *allow_head_restart
      raycluster_nodes:
        type: raw
        description: The nodes' names, as a list or separated by commas. An empty list frees every node again.
      raycluster_free_nodes:
        type: raw
        description: Evacuated nodes that new Pods may use again, in the same form.

  logs:
    short_description: Save a cluster's status, events and logs in one archive
    description: Calls M(rayops.k8s.ray_cluster_logs).
    options:
      <<: *cluster_options
      raycluster_dest:
        type: path
        description: The archive, if it ends in C(.tar.gz), or else its folder. By default, the current directory.

  release:
    short_description: Hand a running cluster to KubeRay's operator
    description: Calls M(rayops.k8s.ray_cluster) with C(state=released).
    options:
      <<: [*cluster_options, *change_options]
      raycluster_allow_head_restart: *allow_head_restart

  teardown:
    short_description: Delete a cluster and everything that it owns
    description: Calls M(rayops.k8s.ray_cluster) with C(state=absent). Running work is ended, and named.
    options:
      <<: [*cluster_options, *change_options]
