# gVisor on the nodes that have the label pool=sandboxed, and a RuntimeClass that sends pods there.
apiVersion: trueup.internal/v1alpha1
kind: NodeState
metadata:
  name: gvisor
spec:
  nodeSelector:
    matchLabels: {pool: sandboxed}
  source:
    inline:
      main.hcl: |
        variable "platform" {}

        variable "mirror" {
          description = "A mirror of gVisor's releases."
          default     = null
        }

        module "gvisor" {
          source   = "builtin/gvisor"
          install  = "archive"
          platform = var.platform
          base_url = var.mirror
        }

        # The node's own containerd stays, with all of its settings. It only gets the handler.
        module "containerd" {
          source   = "builtin/containerd"
          install  = "none"
          runtimes = { runsc = module.gvisor.runtime }
        }
  values: {platform: systrap}
  rollout: {maxUnavailable: 10%, maxFailures: 0, drain: WhenDisruptive, allowReboot: false}
  mode: Apply
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: gvisor
handler: runsc
scheduling:
  nodeSelector: {pool: sandboxed}
