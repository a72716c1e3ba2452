# Made from the chart by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: trueup-system
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
# Source: trueup/crds/trueup.internal_nodereports.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodereports.trueup.internal
spec:
  group: trueup.internal
  names:
    categories:
    - trueup
    kind: NodeReport
    listKind: NodeReportList
    plural: nodereports
    singular: nodereport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.overview
      name: Status
      type: string
    - jsonPath: .spec.turn.state
      name: Turn
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeReport has the name of a node. The controller says in its
          spec what that is to do, and the node's agent reports in its status.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeReportSpec is the controller's part.
            properties:
              assignments:
                description: Assignments are the revisions that the node plans. It
                  applies one only in a turn.
                items:
                  description: Assignment is a revision for a node.
                  properties:
                    allow:
                      description: Allow has trueup's flags, such as --allow-reboot.
                      items:
                        type: string
                      type: array
                    interval:
                      type: string
                    joining:
                      description: Joining means that the node is new, and waits for
                        no other.
                      type: boolean
                    revision:
                      maxLength: 20
                      type: string
                    secrets:
                      description: Secrets is set if the revision has sensitive values.
                      properties:
                        data:
                          format: byte
                          type: string
                        recipient:
                          type: string
                      type: object
                    state:
                      maxLength: 200
                      type: string
                    suspended:
                      type: boolean
                  required:
                  - interval
                  - revision
                  - state
                  type: object
                type: array
              turn:
                description: Turn lets a node apply a revision.
                properties:
                  cleared:
                    description: Cleared means that the node may begin.
                    type: boolean
                  drain:
                    description: Drain means that the node is drained for it.
                    type: boolean
                  gentle:
                    description: Gentle means that the node must give the turn back
                      if its plan has become disruptive.
                    type: boolean
                  id:
                    type: string
                  revision:
                    maxLength: 20
                    type: string
                  since:
                    format: date-time
                    type: string
                  state:
                    maxLength: 200
                    type: string
                  wasReady:
                    description: WasReady means that the turn lasts until the node
                      is Ready again.
                    type: boolean
                required:
                - id
                - revision
                - since
                - state
                type: object
            type: object
          status:
            description: NodeReportStatus is the agent's part.
            properties:
              overview:
                description: Overview has the phase of each run.
                type: string
              recipient:
                description: Recipient is the node's public age key.
                maxLength: 100
                type: string
              runs:
                items:
                  description: Run is the latest plan or apply of an assignment that
                    has had any news.
                  properties:
                    applied:
                      type: boolean
                    disruptive:
                      description: Disruptive means that the plan restarts kubelet,
                        switches the runtime or reboots.
                      type: boolean
                    hasFailed:
                      description: HasFailed means that an apply has failed, and the
                        node has not been up to date since.
                      type: boolean
                    message:
                      description: Message is the first error, or else a count of
                        the changes.
                      type: string
                    phase:
                      description: Phase is how a node stands to a revision.
                      enum:
                      - Pending
                      - Applying
                      - UpToDate
                      - Waiting
                      - Paused
                      - Failed
                      - PlanFailed
                      type: string
                    reached:
                      description: Reached means that the node has been up to date
                        with it, and Applied that it has made changes for that.
                      type: boolean
                    report:
                      description: Report is trueup's own, without what was unchanged,
                        and cut to size. It holds no sensitive value.
                      properties:
                        command:
                          description: Command is plan or apply.
                          type: string
                        notes:
                          description: Notes are its errors and warnings.
                          items:
                            type: string
                          type: array
                        omitted:
                          description: Omitted counts the resources that there was
                            no room for.
                          type: integer
                        resources:
                          items:
                            description: Result is what has become of one resource,
                              or would.
                            properties:
                              address:
                                type: string
                              detail:
                                description: Detail has its error or its reason, and
                                  its changes with their diffs.
                                type: string
                              status:
                                type: string
                            required:
                            - address
                            - status
                            type: object
                          type: array
                        rolledBack:
                          description: RolledBack means that files were put back after
                            a failure.
                          type: boolean
                      required:
                      - command
                      type: object
                    revision:
                      maxLength: 20
                      type: string
                    since:
                      description: Since is when it came to this, by the node's clock.
                      format: date-time
                      type: string
                    state:
                      maxLength: 200
                      type: string
                    turn:
                      description: Turn is the id of the last turn that it has taken.
                      type: string
                  required:
                  - phase
                  - revision
                  - since
                  - state
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: trueup/crds/trueup.internal_nodestaterevisions.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodestaterevisions.trueup.internal
spec:
  group: trueup.internal
  names:
    kind: NodeStateRevision
    listKind: NodeStateRevisionList
    plural: nodestaterevisions
    singular: nodestaterevision
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeStateRevision is a part of the files of one revision. The
          controller makes and removes them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          data:
            format: byte
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          parts:
            description: Parts is how many there are. Their Data, joined, is a tar
              archive under gzip.
            type: integer
        required:
        - data
        - parts
        type: object
    served: true
    storage: true

---
# Source: trueup/crds/trueup.internal_nodestates.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodestates.trueup.internal
spec:
  group: trueup.internal
  names:
    categories:
    - trueup
    kind: NodeState
    listKind: NodeStateList
    plural: nodestates
    singular: nodestate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.revision.id
      name: Revision
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.upToDate
      name: Up-to-date
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.revision.commit
      name: Commit
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeState is some states, and the nodes that are to have them.
          Whoever may write one is root on those nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeStateSpec is what is to be rolled out, where, and how.
            properties:
              interval:
                default: 10m
                description: Interval is how often each node is checked for drift,
                  and the source for a new commit.
                type: string
                x-kubernetes-validations:
                - message: it is a time such as 10m, of at least 1s
                  rule: duration(self) >= duration('1s')
              mode:
                default: Apply
                description: Mode Plan has each node report what would change, and
                  changes none.
                enum:
                - Apply
                - Plan
                type: string
              nodeSelector:
                description: NodeSelector picks the nodes. With {} that is all of
                  them.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              rollout:
                default: {}
                description: Rollout says how nodes take their turns.
                properties:
                  allowPrune:
                    description: AllowPrune prunes also what may have been dropped
                      by mistake.
                    type: boolean
                  allowReboot:
                    description: AllowReboot lets a reboot block reboot its node.
                    type: boolean
                  allowRestart:
                    description: AllowRestart also restarts services that have restart
                      = "manual".
                    type: boolean
                  drain:
                    default: WhenDisruptive
                    description: Drain WhenDisruptive drains a node if its plan restarts
                      kubelet, switches the runtime or reboots.
                    enum:
                    - WhenDisruptive
                    - Always
                    - Never
                    type: string
                  drainTimeout:
                    default: 15m
                    description: DrainTimeout is how long a drain may take. The node
                      is then put back, and is tried again after as long.
                    type: string
                    x-kubernetes-validations:
                    - message: it is a time such as 15m, of at least 1s
                      rule: duration(self) >= duration('1s')
                  maxFailures:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 0
                    description: MaxFailures is how many nodes may fail before the
                      rollout stops.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: it is a number, or a percentage such as 10%
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([1-9]?[0-9]|100)%$'')'
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: MaxUnavailable is how many of its nodes may be in
                      a turn, for any NodeState, or not Ready. A percentage is rounded
                      down, to at least 1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: it is a number from 1, or a percentage such as 10%
                      rule: 'type(self) == int ? self >= 1 : self.matches(''^([1-9][0-9]?|100)%$'')'
                type: object
              source:
                description: Source is where the states are.
                properties:
                  checksum:
                    description: 'Checksum is an archive''s: sha256:…, or the URL
                      of a list of sums.'
                    type: string
                  configMap:
                    description: ConfigMap has a file for each key.
                    properties:
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  inline:
                    additionalProperties:
                      type: string
                    description: Inline has the text of each file, by its path.
                    type: object
                  secretRef:
                    description: 'SecretRef has what git logs in with: username and
                      password, or ssh-privatekey and known_hosts.'
                    properties:
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  signedBy:
                    description: SignedBy are public keys, one of which must have
                      signed the commit.
                    items:
                      type: string
                    type: array
                  url:
                    description: URL is that of a git repository, as URL//subdir?ref=main,
                      or of an archive.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give one of inline, configMap and url
                  rule: '[has(self.inline), has(self.configMap), has(self.url)].exists_one(x,
                    x)'
                - message: checksum and signedBy are for a url
                  rule: has(self.url) || !(has(self.checksum) || has(self.signedBy))
              suspend:
                description: Suspend holds the rollout, the repairs, the plans and
                  the new nodes. A run that has begun is finished.
                type: boolean
              values:
                description: Values are those of the root module's variables.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: ValuesFrom are more values, which are sensitive. A later
                  one wins.
                items:
                  description: ValuesSource is where sensitive values are.
                  properties:
                    secretRef:
                      description: SecretValues is a Secret in the operator's namespace,
                        in which each key is a variable.
                      properties:
                        key:
                          description: Key takes the values from the YAML or JSON
                            under this one key instead.
                          type: string
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - secretRef
                  type: object
                type: array
            required:
            - nodeSelector
            - source
            type: object
          status:
            description: NodeStateStatus is how far the rollout is.
            properties:
              complete:
                description: Complete is the last revision whose rollout was. New
                  nodes get it, and so do repairs on those that Revision has not reached.
                properties:
                  commit:
                    description: Commit is the source's, or its checksum, if it has
                      a url.
                    type: string
                  hasSecrets:
                    description: HasSecrets means that it has values from Secrets.
                    type: boolean
                  id:
                    type: string
                required:
                - id
                type: object
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failed:
                type: integer
              nodes:
                type: integer
              observedGeneration:
                format: int64
                type: integer
              pending:
                type: integer
              revision:
                description: Revision is the latest that is valid, and RevisionGeneration
                  the last generation of the spec that has given it.
                properties:
                  commit:
                    description: Commit is the source's, or its checksum, if it has
                      a url.
                    type: string
                  hasSecrets:
                    description: HasSecrets means that it has values from Secrets.
                    type: boolean
                  id:
                    type: string
                required:
                - id
                type: object
              revisionGeneration:
                format: int64
                type: integer
              stopped:
                description: Stopped is the id of Revision, once its rollout has been
                  stopped for good.
                type: string
              upToDate:
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name has at most 200 characters
          rule: self.metadata.name.size() <= 200
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: trueup/templates/controller.yaml
# Some clusters keep the system's own classes for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: trueup
value: 1000000000

---
# Source: trueup/templates/access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trueup-controller
  namespace: trueup-system
---
# Source: trueup/templates/access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trueup-agent
  namespace: trueup-system
---
# Source: trueup/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trueup-agent
rules:
  - {apiGroups: [trueup.internal], resources: [nodereports], verbs: [get, list, watch]}
  - {apiGroups: [trueup.internal], resources: [nodereports/status], verbs: [update]}
  - {apiGroups: [trueup.internal], resources: [nodestaterevisions], verbs: [get]}
---
# Source: trueup/templates/access.yaml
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
# Source: trueup/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trueup-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trueup-controller}
subjects:
  - {kind: ServiceAccount, name: trueup-controller, namespace: "trueup-system"}
---
# Source: trueup/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trueup-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trueup-agent}
subjects:
  - {kind: ServiceAccount, name: trueup-agent, namespace: "trueup-system"}
---
# Source: trueup/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trueup-controller
  namespace: trueup-system
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
---
# Source: trueup/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trueup-controller
  namespace: trueup-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trueup-controller}
subjects:
  - {kind: ServiceAccount, name: trueup-controller, namespace: "trueup-system"}
---
# Source: trueup/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trueup-agent
  namespace: trueup-system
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
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: agent
          image: "trueup.invalid/trueup-operator:latest"
          imagePullPolicy: IfNotPresent
          args: [agent, --dir, "/var/lib/trueup-agent"]
          env: [{"name":"NODE_NAME","valueFrom":{"fieldRef":{"fieldPath":"spec.nodeName"}}}]
          resources: {"requests":{"cpu":"5m","memory":"40Mi"}}
          # It starts units as root, so less would protect nothing, and SELinux or AppArmor would stand in its way.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: own, mountPath: "/var/lib/trueup-agent"}
            - {name: systemd, mountPath: /run/systemd}
      volumes:
        - name: own
          hostPath: {path: "/var/lib/trueup-agent", type: DirectoryOrCreate}
        - name: systemd
          hostPath: {path: /run/systemd, type: Directory}

---
# Source: trueup/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trueup-controller
  namespace: trueup-system
spec:
  replicas: 1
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
      hostNetwork: false
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"key":"node.kubernetes.io/unschedulable","operator":"Exists"},{"key":"node-role.kubernetes.io/control-plane","operator":"Exists"},{"key":"trueup.internal/startup","operator":"Exists"}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "trueup.invalid/trueup-operator:latest"
          imagePullPolicy: IfNotPresent
          args: [controller, --namespace, "trueup-system"]
          env: [{"name":"HOME","value":"/tmp"}]
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            initialDelaySeconds: 60
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Source: trueup/templates/access.yaml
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
      expression: request.userInfo.username == "system:serviceaccount:trueup-system:trueup-agent"
  validations:
    - expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"].orValue([]) == [request.name]
      message: an agent may write only the NodeReport of its own node
      reason: Forbidden
---
# Source: trueup/templates/access.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trueup-agent
spec:
  policyName: trueup-agent
  validationActions: [Deny]
