variable "ensure" {
  description = "With \"absent\", the programs and the config are removed, and the runtime output is null, which removes the handler."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "install" {
  description = "Where gVisor comes from: \"apt\" for upstream's repository, \"archive\" for its release files on any distribution, or \"none\" if it is there already."
  type        = string
  default     = "apt"
  nullable    = false

  validation {
    condition     = contains(["apt", "archive", "none"], var.install)
    error_message = "It must be \"apt\", \"archive\" or \"none\"."
  }
  validation {
    condition     = var.install != "apt" || var.ensure == "absent" || fact.os.family == "debian"
    error_message = "\"apt\" needs Debian or its kin, and this is ${fact.os.id}. Use \"archive\"."
  }
  validation {
    condition     = var.ensure == "absent" || contains(["amd64", "arm64"], fact.arch)
    error_message = "gVisor runs on amd64 and arm64, and this is ${fact.arch}."
  }
}

variable "version" {
  description = "A release such as \"20260817\" or \"20260817.0\". Without it, the first install takes the latest, and later runs do not upgrade it. With apt, its date is the repository's suite."
  type        = string
  default     = null

  validation {
    condition     = var.version == null || can(regex("^\\d{8}(\\.\\d+)?$", var.version))
    error_message = "A release is a date, such as \"20260817\" or \"20260817.0\"."
  }
}

variable "base_url" {
  description = "A mirror of upstream's repository and releases."
  type        = string
  default     = "https://storage.googleapis.com/gvisor/releases"
  nullable    = false
}

variable "key_url" {
  description = "Where the repository's key is."
  type        = string
  default     = "https://gvisor.dev/archive.key"
  nullable    = false
}

variable "platform" {
  description = "How it intercepts system calls: \"systrap\", \"kvm\", which needs /dev/kvm, or \"ptrace\"."
  type        = string
  default     = "systrap"
  nullable    = false

  validation {
    condition     = contains(["systrap", "kvm", "ptrace"], var.platform)
    error_message = "It must be \"systrap\", \"kvm\" or \"ptrace\"."
  }
  validation {
    condition     = var.platform != "systrap" || version_match(coalesce(var.version, "99999999"), ">= 20230227")
    error_message = "systrap came with release 20230227."
  }
}

variable "runsc_config" {
  description = "Other flags for runsc, without their dashes: { network = \"host\" }."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setintersection(keys(var.runsc_config), ["platform", "systemd-cgroup"])) == 0
    error_message = "platform has a variable of its own, and systemd-cgroup follows containerd's cgroup_driver."
  }
  validation {
    condition     = alltrue([for flag in keys(var.runsc_config) : can(regex("^\\w[\\w-]*$", flag))])
    error_message = "Write each flag without its dashes."
  }
}
