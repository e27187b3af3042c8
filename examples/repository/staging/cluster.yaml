---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: shared
spec:
  rayVersion: "2.61.0"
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
