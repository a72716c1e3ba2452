variable "version" {
  description = "The release of kubelet, kubeadm and kubectl, such as \"1.34.3\". On a node that has joined, another one upgrades it."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^v?1\\.\\d+\\.\\d+$", var.version))
    error_message = "It must be one release, such as \"1.34.3\"."
  }
}

variable "install" {
  description = "Where they come from: \"package\" for upstream's repository, where they are held, or \"binary\" for its programs, which go in /usr/local/bin."
  type        = string
  default     = "package"
  nullable    = false

  validation {
    condition     = contains(["package", "binary"], var.install)
    error_message = "It must be \"package\" or \"binary\"."
  }
  validation {
    condition     = var.install == "binary" || !var.repository || contains(["debian", "redhat", "suse"], fact.os.family)
    error_message = "Upstream has no packages for ${fact.os.id}. Use \"binary\"."
  }
}

variable "base_url" {
  description = "A mirror of https://pkgs.k8s.io for packages, or of https://dl.k8s.io/release for binaries."
  type        = string
  default     = null
}

variable "repository" {
  description = "With false, the packages come from the repositories that the machine has."
  type        = bool
  default     = true
  nullable    = false
}

variable "swap" {
  description = "\"off\" turns all swap off, now and at boot. \"keep\" lets kubelet run beside it. Without this, off unless kubelet is set to allow it."
  type        = string
  default     = null

  validation {
    condition     = contains(["off", "keep"], coalesce(var.swap, "off"))
    error_message = "It must be \"off\" or \"keep\"."
  }
}

variable "config" {
  description = "Keys of a KubeletConfiguration, such as { maxPods = 50 }. They count over the cluster's, and outlast a join and an upgrade."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.config))
    error_message = "It must be an object."
  }
  validation {
    condition     = length(local.config) == 0 || version_match(local.version, ">= 1.28")
    error_message = "It needs kubelet 1.28, and so does swap = \"keep\". For an older one, give a KubeletConfiguration to kubeadm_init."
  }
}

variable "drain" {
  description = "A command to run in an upgrade, before kubelet is replaced. Its environment has NODE_NAME, and KUBECONFIG if that is given."
  type        = any
  default     = null
}

variable "uncordon" {
  description = "A command to run once the upgraded node works."
  type        = any
  default     = null
}

variable "kubeconfig" {
  description = "The absolute path of a kubeconfig for those two commands."
  type        = string
  default     = null
}

variable "patience" {
  description = "How long the pods may take to run under the new kubelet, if not \"5m\"."
  type        = string
  default     = null
}

variable "upgrade_config" {
  description = "An UpgradeConfiguration for kubeadm, as an object."
  type        = any
  default     = null
}
