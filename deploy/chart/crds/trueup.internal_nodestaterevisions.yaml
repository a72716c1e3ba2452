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
