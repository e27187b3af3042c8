---
raycluster_context: prod
raycluster_namespace: ray-prod
raycluster_image: rayproject/ray:2.61.0
stage_patches:
  - spec:
      workerGroupSpecs:
        - groupName: workers
          replicas: 2
          template:
            spec:
              containers:
                - name: ray-worker
                  resources:
                    limits:
                      memory: 4Gi
