apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trueup-agent
  namespace: {{ .Release.Namespace }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {app.kubernetes.io/name: trueup, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trueup, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: trueup-agent
      priorityClassName: trueup
      # It works before the node has a network for pods. systemd's own socket takes only a process that it can see.
      hostNetwork: true
      hostPID: true
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson (merge (dict "kubernetes.io/os" "linux") .Values.agent.nodeSelector) }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [agent, --dir, {{ quote .Values.agent.hostDir }}]
          env: {{ toJson (prepend .Values.agent.env (dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")))) }}
          resources: {{ toJson .Values.agent.resources }}
          # It starts units as root, so less would protect nothing, and SELinux or AppArmor would stand in its way.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: own, mountPath: {{ quote .Values.agent.hostDir }}}
            - {name: systemd, mountPath: /run/systemd}
      volumes:
        - name: own
          hostPath: {path: {{ quote .Values.agent.hostDir }}, type: DirectoryOrCreate}
        - name: systemd
          hostPath: {path: /run/systemd, type: Directory}
