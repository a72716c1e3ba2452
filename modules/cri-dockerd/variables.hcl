variable "ensure" {
  description = "With \"absent\", its service and socket are stopped and disabled, and what this module installed is removed. Docker stays."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "adopt" {
  description = "With \"keep\", the flags and limits that its unit had before trueup wrote it stay unless others are declared. \"replace\" starts clean."
  type        = string
  default     = "keep"
  nullable    = false

  validation {
    condition     = contains(["keep", "replace"], var.adopt)
    error_message = "It must be \"keep\" or \"replace\"."
  }
}

variable "download" {
  description = "Install a release in /usr/local/bin: the checksum of its .tgz, and its url if not upstream's for version. Without this, it must be installed."
  type        = object({ url = optional(string), checksum = string })
  default     = null

  validation {
    condition     = var.download == null || try(var.download.url, null) != null || var.version != null
    error_message = "It needs a url, or the version that the checksum belongs to."
  }
}

variable "version" {
  description = "The release to download, such as \"0.3.21\"."
  type        = string
  default     = null

  validation {
    condition     = var.version == null || var.download != null
    error_message = "It would be ignored without download = { checksum = … }."
  }
}

variable "program" {
  description = "Where it is installed, if not in /usr/local/bin or /usr/bin."
  type        = string
  default     = null
}

variable "socket" {
  description = "The socket that it listens on."
  type        = string
  default     = "/run/cri-dockerd.sock"
  nullable    = false

  validation {
    condition     = can(regex("^/[\\w./-]+$", var.socket))
    error_message = "It must be the whole path of a socket, without unix://."
  }
}

variable "cgroup_driver" {
  description = "\"systemd\" or \"cgroupfs\", if not kubelet's. It must be the same as Docker's."
  type        = string
  default     = null
}

variable "sandbox_image" {
  description = "The image that holds a pod's namespaces open (the pause image), if not the one that kubelet names."
  type        = string
  default     = null
}

variable "cni" {
  description = "bin_dir and conf_dir, if not those that kubelet has or had."
  type        = object({ bin_dir = optional(string), conf_dir = optional(string) })
  default     = {}
  nullable    = false
}

variable "extra_args" {
  description = "More flags, each as \"--name=value\"."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "kubelet" {
  description = "Where to read kubelet's settings, if not from kubelet.service: unit and flags_file."
  type        = object({ unit = optional(string), flags_file = optional(string) })
  default     = {}
  nullable    = false
}
