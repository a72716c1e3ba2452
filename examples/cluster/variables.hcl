variable "role" {
  description = "\"control-plane\" makes the cluster, and \"worker\" joins it and gets gVisor."
  type        = string
  default     = "worker"
}

variable "version" {
  description = "The release of Kubernetes. To upgrade, change it and apply, on the control plane first."
  type        = string
  default     = "1.34.3"
}

variable "server" {
  description = "The control plane, as host:port."
  type        = string
}

variable "token" {
  description = "The bootstrap token: 6 lower-case letters or digits, a dot, and 16 more. It is good for a day."
  type        = string
  sensitive   = true
}

variable "ca_cert_hash" {
  description = "For a worker, the output of that name on the control plane."
  type        = string
  default     = null
}

variable "pod_subnet" {
  description = "The addresses of this node's pods. Give each node its own."
  type        = string
  default     = "10.244.0.0/24"
}

variable "registry" {
  description = "A registry of your own that has Kubernetes' images: its host, a login, and its ca if that is not a public one."
  type        = object({ host = string, username = optional(string), password = optional(string), ca = optional(string) })
  default     = { host = "registry.k8s.io" }
}

variable "mirror" {
  description = "In place of upstream's servers, a URL with kubernetes/ and gvisor/ in their layouts, and containerd/ with containerd.tar, runc and their SHA256SUMS."
  type        = string
  default     = null
}

variable "kubeadm" {
  description = "More of kubeadm's config."
  type        = any
  default     = {}
}
