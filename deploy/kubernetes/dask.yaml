apiVersion: apps/v1
kind: Deployment
metadata:
  name: recserve-dask-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: dask-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: dask-scheduler}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: recserve
          command: [dask, scheduler, --no-dashboard, --dashboard-address, ":8787"]
          ports:
            - {name: dask, containerPort: 8786}
            - {name: http, containerPort: 8787}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 30
          resources:
            requests: {cpu: 250m, memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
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
  name: recserve-dask
spec:
  selector: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: dask-scheduler}
  ports:
    - {name: dask, port: 8786, targetPort: dask}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: recserve-dask-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: dask-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: dask-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: recserve
          # Dask takes its memory limit from the container's.
          command: [dask, worker, "$(RECSERVE_DASK_SCHEDULER)", --nthreads, "1", --no-dashboard, --dashboard-address, ":8787"]
          envFrom:
            - configMapRef: {name: recserve}
            - secretRef: {name: recserve-s3}
          ports:
            - {name: http, containerPort: 8787}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 30
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "2", memory: 8Gi}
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
# Whoever can reach Dask can run code on it. Only its own pods and the fitter may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: recserve-dask
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: recserve}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [dask-scheduler, dask-worker]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: recserve}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [dask-scheduler, dask-worker, fitter]}
