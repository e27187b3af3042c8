---
# Empty text, like null, means "not given": the module's default applies.
# meta/argument_specs.yml describes each variable. A new option of a module needs no line here.

# Deploy and teardown
rayservice_name: ""
rayservice_src: ""
rayservice_definition: ""
rayservice_patches: ""
rayservice_namespace: ""
rayservice_kubeconfig: ""
rayservice_context: ""
rayservice_wait_timeout: ""

# Deploy
rayservice_image: ""
rayservice_state: ""
rayservice_wait: ""
rayservice_cluster_domain: ""
rayservice_wait_for_gcs: ""
rayservice_wait_for_gcs_resources: ""
rayservice_inject_probes: ""
rayservice_login_shell: ""
rayservice_head_cluster_ip: ""
rayservice_batch_scheduler: ""
rayservice_pod_disruption_budget: ""
rayservice_redis_cleanup: ""
rayservice_ingress_on_openshift: ""
rayservice_record: ""
rayservice_keeper: ""
rayservice_keeper_image: ""
rayservice_keeper_service_account: ""
rayservice_revision: ""
