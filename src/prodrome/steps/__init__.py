"""The seven steps, shared by DVC and Kubeflow."""
