---
requires_ansible: ">=2.15.0"
action_groups:
  ray:
    - ray_apply
    - ray_cluster
    - ray_cluster_info
    - ray_cluster_logs
    - ray_cluster_status
    - ray_crd
    - ray_cron_job
    - ray_cron_job_info
    - ray_evacuate
    - ray_head_service
    - ray_job
    - ray_job_info
    - ray_keeper
    - ray_service
    - ray_service_info
    - ray_status_info
    - ray_worker_group
