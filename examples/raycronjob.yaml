---
# Runs a script from a local folder on a cluster of its own, at half past two on weekdays:
#   ansible-playbook playbooks/schedule_rayjob.yml -e rayjob_src=examples/raycronjob.yaml -e rayjob_working_dir=examples/job
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
spec:
  schedule: "30 2 * * 1-5"
  timeZone: Europe/Berlin
  jobTemplate:
    entrypoint: python where.py
    shutdownAfterJobFinishes: true
    activeDeadlineSeconds: 1800
    rayClusterSpec:
      rayVersion: "2.61.0"
      headGroupSpec:
        template:
          spec:
            containers:
              - name: ray-head
                image: rayproject/ray:2.61.0
                resources:
                  requests: {cpu: 250m, memory: 2Gi}
                  limits: {memory: 4Gi}
