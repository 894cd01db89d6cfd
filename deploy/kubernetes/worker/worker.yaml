apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  template:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: service
          image: burnish:0.3.0
          args: [run, $(SERVICE), /cell/cell.toml, --health-file, /tmp/alive]
          env:
            - name: SERVICE
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/name']" } }
            - name: NUMBA_CACHE_DIR
              value: /tmp/kernels
            - name: BURNISH_SETTINGS
              valueFrom: { configMapKeyRef: { name: burnish, key: settings.toml } }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          startupProbe:
            exec: { command: [test, -e, /tmp/alive] }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            exec: { command: [sh, -c, "find /tmp/alive -newermt '10 seconds ago' | grep -q ."] }
          volumeMounts:
            - { name: cell, mountPath: /cell, readOnly: true }
            - { name: secrets, mountPath: /run/burnish, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: cell
          persistentVolumeClaim: { claimName: burnish-cell, readOnly: true }
        - name: secrets
          secret: { secretName: burnish }
        - name: scratch
          emptyDir: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 120 } }
