# An overlay adds the ConfigMap `prodrome`. The Secrets are the operator's: see docs/kubeflow.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/part-of: prodrome
resources:
  - access.yaml
  - database.yaml
  - mlflow.yaml
  - network.yaml
  - quota.yaml
