---
host_patches:
  - spec:
      workerGroupSpecs:
        - groupName: workers
          replicas: 3
