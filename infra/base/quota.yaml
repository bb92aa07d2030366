# Pods beyond the quota wait. It covers the whole namespace.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: prodrome-gpus
spec:
  hard:
    requests.nvidia.com/gpu: "1"
