variable "ensure" {
  description = "With \"absent\", it is stopped and disabled, and what this module installed is removed."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "primary" {
  description = "The runtime for pods that name none: \"dockershim\", which must be standalone, \"cri-dockerd\" or \"containerd\"."
  type        = string
  default     = "dockershim"
  nullable    = false

  validation {
    condition     = contains(["dockershim", "cri-dockerd", "containerd"], var.primary)
    error_message = "It must be \"dockershim\", \"cri-dockerd\" or \"containerd\"."
  }
}

variable "primary_socket" {
  description = "That runtime's socket, if not its usual one."
  type        = string
  default     = null

  validation {
    condition     = var.primary_socket == null || can(regex("^(unix://)?/[\\w./-]+$", var.primary_socket))
    error_message = "It must be the whole path of a socket."
  }
}

variable "runtimes" {
  description = "The sockets of further runtimes, by the id that pods name: { \"virtlet.cloud\" = \"/run/virtlet.sock\" }."
  type        = map(string)
  default     = {}
  nullable    = false

  # criproxy splits its list at each comma, and an entry at its first colon.
  validation {
    condition     = alltrue([for id, socket in var.runtimes : can(regex("^[\\w.-]+$", id)) && can(regex("^(unix://)?/[\\w./-]+$", socket))])
    error_message = "An id has letters, digits and _.-, and a socket is a whole path."
  }
}

variable "download" {
  description = "Install it in /usr/local/bin: the program's checksum, and its url if not upstream's for version. Without this, it must be installed."
  type        = object({ url = optional(string), checksum = string })
  default     = null

  validation {
    condition     = var.download == null || try(var.download.url, null) != null || fact.arch == "amd64"
    error_message = "Upstream built it for amd64 only, so on ${fact.arch} it needs a url."
  }
}

variable "version" {
  description = "Its release, since the program cannot report its version."
  type        = string
  default     = "0.14.0"
  nullable    = false

  validation {
    condition     = try(version_match(var.version, ">= 0.10"), false)
    error_message = "It must be a release from 0.10.0 on."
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
  default     = "/run/criproxy.sock"
  nullable    = false

  validation {
    condition     = can(regex("^/[\\w./-]+$", var.socket))
    error_message = "It must be the whole path of a socket, without unix://."
  }
}

variable "stream_url" {
  description = "Where a dockershim serves exec and attach, if not at this node's address and stream_port. The other runtimes name their own."
  type        = string
  default     = null
}

variable "stream_port" {
  description = "The dockershim's port for exec and attach."
  type        = number
  default     = 11250
  nullable    = false
}

variable "verbosity" {
  description = "How much it logs. From 3 on, that is every call."
  type        = number
  default     = 1
  nullable    = false
}

variable "start" {
  description = "With false, its unit is only an output, for a kubelet_runtime to write and start while kubelet is down."
  type        = bool
  default     = true
  nullable    = false
}
