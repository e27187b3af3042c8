---
project_root: "{{ playbook_dir }}/../../.."
scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
# Names the namespace, the hold on the sandbox and the kind cluster, so that two checkouts can test at once.
run_name: molecule-{{ (scratch | hash('sha256'))[:8] }}

raycluster_name: molecule
raycluster_namespace: "{{ run_name }}"
# On kind, the first deploy pulls the image.
raycluster_wait_timeout: 1200

# With no `replicas`, a deploy keeps the count that a scale has set.
manifest:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata:
    name: molecule
  spec:
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {num-cpus: "0", object-store-memory: "83886080"}
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: ray-head
              image: &image rayproject/ray:2.61.0
              resources: &small
                requests: {cpu: 50m, memory: 256Mi}
    workerGroupSpecs:
      - groupName: workers
        minReplicas: 1
        maxReplicas: 2
        rayStartParams: {num-cpus: "1", object-store-memory: "83886080"}
        template:
          spec:
            terminationGracePeriodSeconds: 2
            # Where there are two nodes, each gets a worker.
            topologySpreadConstraints:
              - topologyKey: kubernetes.io/hostname
                maxSkew: 1
                whenUnsatisfiable: DoNotSchedule
                labelSelector: {matchLabels: {ray.io/group: workers}}
            containers:
              - name: ray-worker
                image: *image
                resources: *small
                env:
                  - name: RELEASE
                    value: "{{ release | default('first') }}"
