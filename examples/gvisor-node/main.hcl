# A node on which pods of the handler "runsc" run in gVisor's sandbox.

variable "gvisor_mirror" {
  description = "A mirror of gVisor's repository, with its key at archive.key."
  type        = string
  default     = null
}

variable "containerd_mirror" {
  description = "A directory of your own with containerd.tar, runc and their SHA256SUMS."
  type        = string
  default     = null
}

locals {
  mirrored = {
    for name in ["containerd.tar", "runc"] : name => var.containerd_mirror == null ? {} : {
      (fact.arch) = { url = "${var.containerd_mirror}/${name}", checksum = "${var.containerd_mirror}/SHA256SUMS" }
    }
  }
}

module "gvisor" {
  source   = "builtin/gvisor"
  platform = "systrap"
  base_url = var.gvisor_mirror
  key_url  = var.gvisor_mirror == null ? null : "${var.gvisor_mirror}/archive.key"
}

# gVisor's shim needs a newer containerd than Debian's package.
module "containerd" {
  source   = "builtin/containerd"
  install  = "archive"
  version  = "2.4.2"
  archive  = local.mirrored["containerd.tar"]
  runc     = { archive = local.mirrored.runc }
  runtimes = { runsc = module.gvisor.runtime }
}

# Apply this RuntimeClass in the cluster, and put the labels on the node.
output "runtime_class" {
  value = module.gvisor.runtime_class
}

output "node_labels" {
  value = module.gvisor.node_labels
}
