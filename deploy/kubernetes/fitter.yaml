apiVersion: apps/v1
kind: Deployment
metadata:
  name: recserve-fitter
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: fitter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recserve, app.kubernetes.io/component: fitter}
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
        # It listens on no port, so it has no probes. It is restarted if it exits.
        - name: fitter
          image: recserve
          command: [recserve, worker]
          envFrom:
            - configMapRef: {name: recserve}
            - secretRef: {name: recserve-database}
            - secretRef: {name: recserve-s3}
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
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
