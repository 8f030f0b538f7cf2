# A load test in shards. Each pod sends its part of RATE, and leaves its run's folder on the shared volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: bidlab-load
spec:
  completionMode: Indexed
  # Keep these two equal to SHARDS.
  completions: 4
  parallelism: 4
  # A shard that fails its thresholds is not run again, and does not stop the others.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: load
          image: bidlab:lean
          command: [sh, -ec]
          args:
            - >-
              shard=`expr "$JOB_COMPLETION_INDEX" + 1`;
              exec bidlab load http://bidlab-bidder:8080/bid --rate "$RATE" --duration "$DURATION"
              --shard "$shard/$SHARDS" --wait 120 --notice-host "$POD_NETWORK" --max-missed 1%
              --out "/results/shard-$shard"
          env:
            - {name: SHARDS, value: "4"}
            - {name: RATE, value: "10000"}
            - {name: DURATION, value: "60"}
            # Notices go to the bidder's pods. Set this to your cluster's pod network.
            - {name: POD_NETWORK, value: 10.244.0.0/16}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: results, mountPath: /results}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: results
          persistentVolumeClaim: {claimName: bidlab-results}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bidlab-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
