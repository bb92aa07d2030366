# One SeaweedFS process on one volume, with no replica.
apiVersion: v1
kind: Service
metadata:
  name: prodrome-s3
spec:
  selector:
    app.kubernetes.io/name: prodrome-s3
  ports:
    - {name: http, port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prodrome-s3
spec:
  serviceName: prodrome-s3
  selector:
    matchLabels:
      app.kubernetes.io/name: prodrome-s3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: prodrome-s3
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seaweedfs
          image: docker.io/chrislusf/seaweedfs:4.18
          command: [weed, server]
          # Only S3 asks for credentials, so the other services stay on loopback.
          args:
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -volume.max=0
            - -master.volumeSizeLimitMB=1024
            - -master.telemetry=false
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            - {name: MASTER, value: "127.0.0.1:9333"}
          envFrom:
            - secretRef: {name: prodrome-s3}
          ports:
            - containerPort: 8333
          # It fails, having asked for the bucket, until the bucket is there.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - |
                  echo s3.bucket.list | weed shell -master "$MASTER" | grep -qw prodrome && exit
                  echo s3.bucket.create -name prodrome | weed shell -master "$MASTER"
                  exit 1
            timeoutSeconds: 30
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /status, port: 8333}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prodrome-s3
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: prodrome-s3}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prodrome-task, prodrome-mlflow]}
      ports:
        - port: 8333
