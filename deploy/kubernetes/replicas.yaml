apiVersion: apps/v1
kind: Deployment
metadata:
  name: recserve
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: replica}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: replica}
    spec:
      # Service links would set RECSERVE_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: replica}
      containers:
        - name: recserve
          image: recserve
          command: [recserve, serve]
          env:
            - {name: RECSERVE_MAX_RUNNING_JOBS, value: "0"}
          envFrom:
            - configMapRef: {name: recserve}
            - secretRef: {name: recserve-keys}
            - secretRef: {name: recserve-database}
            - secretRef: {name: recserve-s3}
          ports:
            - {name: http, containerPort: 8000}
          # A processor that the image has no kernels for compiles them first.
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # It stays ready while the database is down, since loaded models still answer.
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node knows that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: cache, mountPath: /data/models}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 20Gi}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: recserve
spec:
  selector: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: replica}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: recserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: replica}
