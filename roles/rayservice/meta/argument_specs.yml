---
# Counts, switches and lists are `raw`: a survey's unanswered question is empty text, which the
# stricter types reject. The modules check every value that is passed on.
argument_specs:
  main:
    short_description: Deploy Ray Serve applications, or bring them up to date without downtime
    description:
      - The service comes from O(rayservice_src) or O(rayservice_definition). With O(rayservice_name) alone, the
        stored spec is used.
      - A variable that is unset or empty is left out, so the default of M(rayops.k8s.ray_service) applies.
      - An option of that module that is not listed here is a variable too, behind C(rayservice_). The other
        connection options are not; they come from the C(K8S_AUTH_*) environment variables.
    options:
      <<: &service_options
        rayservice_name: &name
          type: str
          description: The service's name. By default, the name in the manifest.
        rayservice_src:
          type: path
          description:
            - A RayService manifest on the control node. Jinja in it is not evaluated.
            - A relative path is looked for beside the playbook, then in the current directory.
        rayservice_definition:
          type: raw
          description: A RayService manifest as a mapping, a list of documents or text.
        rayservice_patches:
          type: raw
          description: A list of partial manifests that are merged into the manifest, in order.
        rayservice_namespace: &namespace
          type: str
          description: The service's namespace. By default the manifest's, else the kubeconfig context's.
        rayservice_kubeconfig: &kubeconfig
          type: raw
          description: The path of a kubeconfig file, or its content as a mapping.
        rayservice_context: &context
          type: str
          description: The kubeconfig context to use.
        rayservice_approved_plan: &approved_plan
          type: str
          description: The digest of a preview. A run that would do more, or something else, is refused, and so is an empty digest.
        rayservice_wait_timeout: &wait_timeout
          type: raw
          description: How many seconds to wait before failing.
      rayservice_state:
        type: str
        description: The module's C(state). By default the service is made to exist, and a suspension stays.
      rayservice_image:
        type: str
        description: The image of every container that runs Ray, in place of the manifest's.
      rayservice_change_cause: &change_cause
        type: str
        description: Why, for the history.
      rayservice_wait: &wait
        type: raw
        description: Whether to wait after an update in place, and for the removal of a replaced cluster.
      rayservice_working_dir:
        type: path
        description: A folder or a zip file on the control node, which is uploaded for the applications.
      rayservice_analysis: &analysis
        type: raw
        description: How the new version's answers are compared with the old one's, as a mapping.
      rayservice_canary:
        type: raw
        description: The C(steps), C(interval), C(max_surge) and C(pause) of an upgrade in steps, as a mapping.
      rayservice_smoke_test:
        type: raw
        description: The C(path), C(method), C(body) and C(status) of a request that a new cluster must answer, as a mapping.
      rayservice_cluster_domain:
        type: str
        description: The DNS domain of the Kubernetes cluster.
      rayservice_wait_for_gcs:
        type: raw
        description: Whether workers get the init container C(wait-gcs-ready).
      rayservice_wait_for_gcs_resources:
        type: raw
        description: The C(requests) and C(limits) of C(wait-gcs-ready), as a mapping.
      rayservice_inject_probes:
        type: raw
        description: Whether Ray containers without probes get them.
      rayservice_login_shell:
        type: raw
        description: Whether Ray is started from a login shell.
      rayservice_head_cluster_ip:
        type: raw
        description: Whether the head Service gets a cluster IP instead of being headless.
      rayservice_batch_scheduler:
        type: str
        description: The gang scheduler, such as C(volcano).
      rayservice_pod_disruption_budget:
        type: raw
        description: The workers' C(max_unavailable) or C(min_available), as a mapping.
      rayservice_redis_cleanup:
        type: raw
        description: Whether a teardown removes the cluster's keys from Redis.
      rayservice_ingress_on_openshift:
        type: raw
        description: Whether C(enableIngress) makes an Ingress on OpenShift too, in place of a Route.
      rayservice_revision: &revision
        type: raw
        description: The number of the revision to go back to, or C(previous) for the last earlier one that succeeded.
      rayservice_record:
        type: str
        description: Where the cluster is recorded, C(auto), C(configmap) or C(custom_resource).
      rayservice_keeper:
        type: raw
        description: Whether the keeper heals the cluster between runs, C(true), C(false) or C(auto).
      rayservice_keeper_image:
        type: str
        description: The keeper's image. By default, a cluster's Ray image.
      rayservice_keeper_service_account:
        type: str
        description: A ServiceAccount made beforehand for the keeper.

  rollback:
    short_description: Go back to an earlier revision of a service
    description: By default, to the last earlier one that succeeded. It is deployed as any change is.
    options:
      rayservice_name: *name
      rayservice_namespace: *namespace
      rayservice_kubeconfig: *kubeconfig
      rayservice_context: *context
      rayservice_wait: *wait
      rayservice_wait_timeout: *wait_timeout
      rayservice_approved_plan: *approved_plan
      rayservice_revision: *revision
      rayservice_change_cause: *change_cause
      rayservice_analysis: *analysis

  promote:
    short_description: Take a paused release through its remaining steps
    description: It fails if the release has been withdrawn meanwhile.
    options:
      <<: *service_options
      rayservice_wait: *wait

  abort:
    short_description: Withdraw a release that is under way
    description: The traffic and the workers go back to the old version, step by step.
    options:
      <<: *service_options
      rayservice_change_cause: *change_cause

  teardown:
    short_description: Delete a service, its clusters and its Services
    description: Calls M(rayops.k8s.ray_service) with C(state=absent). Open requests are not waited for.
    options: *service_options
