apiVersion: v1
kind: Service
metadata:
  name: prodrome-mlflow
spec:
  selector:
    app.kubernetes.io/name: prodrome-mlflow
  ports:
    - {name: http, port: 5000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prodrome-mlflow
spec:
  # Two versions must not share the database while its schema is upgraded.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: prodrome-mlflow
  template:
    metadata:
      labels:
        app.kubernetes.io/name: prodrome-mlflow
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          # The tasks' own image, so that server and clients have the same locked version.
          image: localhost/prodrome:dev-cpu
          command: [sh, -ec]
          args:
            - |
              mlflow db upgrade "$DATABASE"
              exec mlflow server --backend-store-uri "$DATABASE" \
                --artifacts-destination "$PRODROME_ARTIFACTS"
          envFrom:
            - configMapRef: {name: prodrome}
            - secretRef: {name: prodrome-s3, optional: true}
          env:
            - {name: DATABASE, value: "postgresql+psycopg2://mlflow@prodrome-database/mlflow"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: prodrome-database, key: password}
            - {name: MLFLOW_HOST, value: 0.0.0.0}
            - {name: MLFLOW_PORT, value: "5000"}
            - {name: MLFLOW_WORKERS, value: "1"}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            # MLflow refuses any other Host header. The last two are for `kubectl port-forward`.
            - {name: MLFLOW_SERVER_ALLOWED_HOSTS, value: "prodrome-mlflow:5000,localhost:*,127.0.0.1:*"}
          ports:
            - containerPort: 5000
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          resources:
            requests: {cpu: 200m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
