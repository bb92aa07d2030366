# Kubeflow's profile controller makes this namespace. Applied afterwards, this only adds the label.
apiVersion: v1
kind: Namespace
metadata:
  name: prodrome
  labels:
    pod-security.kubernetes.io/enforce: restricted
