---
# Each night's job writes a report to a volume, which outlives the job's cluster:
#   ansible-playbook playbooks/schedule_rayjob.yml -e rayjob_src=examples/raycronjob-volume.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reports
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  jobTemplate:
    entrypoint: >-
      mkdir -p /reports/$RAYOPS_JOB_ID &&
      python -c "import ray; ray.init(); print(ray.cluster_resources())" > /reports/$RAYOPS_JOB_ID/report.txt
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      rayVersion: "2.61.0"
      headGroupSpec:
        template:
          spec:
            # The group of the image's user, which then may write to the volume.
            securityContext: {fsGroup: 100}
            volumes:
              - name: reports
                persistentVolumeClaim: {claimName: reports}
            containers:
              - name: ray-head
                image: rayproject/ray:2.61.0
                volumeMounts:
                  - {name: reports, mountPath: /reports}
                resources:
                  requests: {cpu: 250m, memory: 2Gi}
                  limits: {memory: 4Gi}
