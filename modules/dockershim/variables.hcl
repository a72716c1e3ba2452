variable "ensure" {
  description = "With \"absent\", the standalone unit is stopped and removed, with a program that was downloaded. Docker stays."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "standalone" {
  description = "Run it as dockershim.service, as criproxy needs. With false it is the one built into kubelet, and that unit is removed."
  type        = bool
  default     = true
  nullable    = false
}

variable "program" {
  description = "The kubelet to run as the standalone shim. Only releases up to 1.18 can, and they serve kubelets up to 1.25."
  type        = string
  default     = "/usr/bin/kubelet"
  nullable    = false
}

variable "download" {
  description = "Download that kubelet instead, to /usr/local/bin/dockershim: url and checksum."
  type        = object({ url = string, checksum = string })
  default     = null
}

variable "socket" {
  description = "The socket that it listens on."
  type        = string
  default     = "/var/run/dockershim.sock"
  nullable    = false

  validation {
    condition     = can(regex("^/[\\w./-]+$", var.socket))
    error_message = "It must be the whole path of a socket, without unix://."
  }
}

variable "stream_port" {
  description = "Its port for exec, attach and port-forward."
  type        = number
  default     = 11250
  nullable    = false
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
