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
