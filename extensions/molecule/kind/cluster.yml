---
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    # Without its taint, Ray's Pods run on both nodes.
    kubeadmConfigPatches:
      - '{"kind": "InitConfiguration", "nodeRegistration": {"taints": []}}'
  - role: worker
