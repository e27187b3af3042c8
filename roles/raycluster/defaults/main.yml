---
# Empty text, like null, means "not given": the module's or the template's default applies.
# meta/argument_specs.yml describes each variable. A new option of a module needs no line here.

# Every step
raycluster_name: ""
raycluster_src: ""
raycluster_definition: ""
raycluster_patches: ""
raycluster_namespace: ""
raycluster_kubeconfig: ""
raycluster_context: ""
raycluster_wait: ""
raycluster_wait_timeout: ""

# Deploy and scale
raycluster_max_unavailable: ""
raycluster_max_surge: ""
raycluster_drain_timeout: ""
raycluster_force: ""

# Deploy
raycluster_state: ""
raycluster_allow_head_restart: ""
raycluster_adopt: ""
raycluster_replicas_from: ""
raycluster_cluster_domain: ""
raycluster_wait_for_gcs: ""
raycluster_wait_for_gcs_resources: ""
raycluster_inject_probes: ""
raycluster_login_shell: ""
raycluster_head_cluster_ip: ""
raycluster_batch_scheduler: ""
raycluster_pod_disruption_budget: ""
raycluster_redis_cleanup: ""
raycluster_ingress_on_openshift: ""
raycluster_record: ""
raycluster_keeper: ""
raycluster_keeper_image: ""
raycluster_keeper_service_account: ""

# Deploy without a manifest
raycluster_image: ""
raycluster_ray_version: ""
raycluster_workers: ""
raycluster_min_workers: ""
raycluster_max_workers: ""
raycluster_head_cpu: ""
raycluster_head_memory: ""
raycluster_head_gpus: ""
raycluster_worker_cpu: ""
raycluster_worker_memory: ""
raycluster_worker_gpus: ""

# Scale
raycluster_group: ""
raycluster_replicas: ""
raycluster_workers_to_delete: ""
raycluster_min_replicas: ""
raycluster_max_replicas: ""

# Status
raycluster_wait_for: ""
raycluster_namespaces: ""
raycluster_usage: ""

# Logs
raycluster_dest: ""
raycluster_revision: ""
raycluster_nodes: ""
raycluster_free_nodes: ""
raycluster_change_cause: ""
