apiVersion: apps/v1
kind: Deployment
metadata:
  name: trueup-controller
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: trueup, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trueup, app.kubernetes.io/component: controller}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: trueup-controller
      priorityClassName: trueup
      hostNetwork: {{ .Values.controller.hostNetwork }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson (merge (dict "kubernetes.io/os" "linux") .Values.controller.nodeSelector) }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [controller, --namespace, {{ quote .Release.Namespace }}]
          env: {{ toJson (prepend .Values.controller.env (dict "name" "HOME" "value" "/tmp")) }}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            initialDelaySeconds: 60
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.controller.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Some clusters keep the system's own classes for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: trueup
value: 1000000000
