# One seat. Its replicas share a budget and a plan through the bank, so scale it by replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bidlab-bidder
spec:
  replicas: 2
  selector:
    matchLabels: {app: bidlab-bidder}
  template:
    metadata:
      labels: {app: bidlab-bidder}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      # Longer than --drain.
      terminationGracePeriodSeconds: 30
      containers:
        - name: bidder
          image: bidlab:lean
          args:
            - bidder
            - --host=0.0.0.0
            - --port=8080
            - --admin-port=8081
            - --bank=redis://bidlab-bank:6379
            - --budget=6020
            - --drain=20
            # A notice must reach the pod that made the bid, so it bypasses the Service.
            - --notice-url=http://$(POD_IP):{port}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: BIDLAB_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: bidlab, key: admin-token}
            - name: BIDLAB_BANK_PASSWORD
              valueFrom:
                secretKeyRef: {name: bidlab, key: bank-password}
          ports:
            - {name: bid, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            initialDelaySeconds: 20
          # A CPU limit would throttle it in bursts as long as tmax.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: bidlab-bidder
spec:
  selector: {app: bidlab-bidder}
  ports:
    - {name: bid, port: 8080, targetPort: bid}
