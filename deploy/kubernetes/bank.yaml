# Valkey, which holds the budget that the bidder's replicas share.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bidlab-bank
spec:
  serviceName: bidlab-bank
  replicas: 1
  selector:
    matchLabels: {app: bidlab-bank}
  template:
    metadata:
      labels: {app: bidlab-bank}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: valkey
          image: valkey/valkey:8.1
          # A lease must be on disk before it is spent. The password goes in by standard input, not as an argument.
          command: [sh, -ec]
          args:
            - |
              exec valkey-server --port 6379 --appendonly yes --appendfsync always - <<END
              requirepass "$BIDLAB_BANK_PASSWORD"
              END
          env:
            - name: BIDLAB_BANK_PASSWORD
              valueFrom:
                secretKeyRef: {name: bidlab, key: bank-password}
          readinessProbe:
            tcpSocket: {port: 6379}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: bidlab-bank
spec:
  selector: {app: bidlab-bank}
  ports:
    - {name: valkey, port: 6379}
