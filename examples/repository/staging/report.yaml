---
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: report
spec:
  schedule: "0 12 * * 1"
  jobTemplate:
    entrypoint: python report.py
    clusterSelector:
      ray.io/cluster: shared
    runtimeEnvYAML: |
      working_dir: ../code
