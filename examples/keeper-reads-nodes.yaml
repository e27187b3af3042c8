---
# Lets a keeper see cordons and taints, so that it moves Ray's workers off such nodes. Bind it for each namespace:
#   kubectl create clusterrolebinding rayops-keeper-ml \
#     --clusterrole=rayops-keeper-nodes --serviceaccount=ml:rayops-keeper
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayops-keeper-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
