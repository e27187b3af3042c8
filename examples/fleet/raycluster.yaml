---
# What all the fleet's clusters share. The inventory gives each its name, its image and its patches.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: base
spec:
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.61.0
            resources:
              requests: {cpu: 250m, memory: 2Gi}
              limits: {memory: 4Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: 250m, memory: 1Gi}
                limits: {memory: 2Gi}
