# Pipeline and PipelineVersion resources, for a KFP that keeps pipelines in Kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pipelines.yaml
