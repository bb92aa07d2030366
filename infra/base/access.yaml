# What a run's pods may do. Prodrome itself never calls Kubernetes: each rule is KFP's or Argo's.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: prodrome
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: prodrome
rules:
  # Argo's executor reports each pod's result.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  # KFP's driver and launcher find the pipeline root and its credentials.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: prodrome
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: prodrome
subjects:
  - kind: ServiceAccount
    name: prodrome
