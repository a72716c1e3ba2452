# A node on which pods of the handler "runsc" run in gVisor's sandbox.

variable "gvisor_mirror" {
  description = "A mirror of gVisor's repository, with its key at archive.key."
  type        = string
  default     = null
}

module "gvisor" {
  source   = "builtin/gvisor"
  platform = "systrap"
  base_url = var.gvisor_mirror
  key_url  = var.gvisor_mirror == null ? null : "${var.gvisor_mirror}/archive.key"
}

module "containerd" {
  source   = "builtin/containerd"
  runtimes = { runsc = module.gvisor.runtime }
}

# Give this to the cluster, and the labels to the node.
output "runtime_class" {
  value = module.gvisor.runtime_class
}

output "node_labels" {
  value = module.gvisor.node_labels
}
