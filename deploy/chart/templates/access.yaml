{{- range list "controller" "agent" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trueup-{{ . }}
  namespace: {{ $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trueup-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trueup-{{ . }}}
subjects:
  - {kind: ServiceAccount, name: trueup-{{ . }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trueup-agent
rules:
  - {apiGroups: [trueup.internal], resources: [nodereports], verbs: [get, list, watch]}
  - {apiGroups: [trueup.internal], resources: [nodereports/status], verbs: [update]}
  - {apiGroups: [trueup.internal], resources: [nodestaterevisions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trueup-controller
rules:
  - {apiGroups: [trueup.internal], resources: [nodestates], verbs: [get, list, watch]}
  - {apiGroups: [trueup.internal], resources: [nodestates/status], verbs: [update]}
  - {apiGroups: [trueup.internal], resources: [nodereports], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [trueup.internal], resources: [nodestaterevisions], verbs: [get, list, create, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trueup-controller
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trueup-controller
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trueup-controller}
subjects:
  - {kind: ServiceAccount, name: trueup-controller, namespace: {{ quote .Release.Namespace }}}
---
# All agents share one account. The node in a pod's token tells them apart.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trueup-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [trueup.internal], apiVersions: ["*"], operations: ["*"], resources: [nodereports, nodereports/status]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:trueup-agent"
  validations:
    - expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"].orValue([]) == [request.name]
      message: an agent may write only the NodeReport of its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trueup-agent
spec:
  policyName: trueup-agent
  validationActions: [Deny]
