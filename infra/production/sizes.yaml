apiVersion: v1
kind: ResourceQuota
metadata:
  name: prodrome-gpus
spec:
  hard:
    requests.nvidia.com/gpu: "8"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prodrome-mlflow
spec:
  template:
    spec:
      containers:
        - name: mlflow
          env:
            - {name: MLFLOW_WORKERS, value: "4"}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
