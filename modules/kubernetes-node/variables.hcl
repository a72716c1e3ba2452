variable "runtime" {
  description = "What runs the node's pods: \"containerd\", \"cri-dockerd\" or \"dockershim\"."
  type        = string
  default     = "containerd"
  nullable    = false

  validation {
    condition     = contains(["containerd", "cri-dockerd", "dockershim"], var.runtime)
    error_message = "It must be \"containerd\", \"cri-dockerd\" or \"dockershim\"."
  }
}

variable "role" {
  description = "\"worker\" or \"control-plane\"."
  type        = string
  default     = "worker"
  nullable    = false

  validation {
    condition     = contains(["worker", "control-plane"], var.role)
    error_message = "It must be \"worker\" or \"control-plane\"."
  }
}

variable "cgroup_driver" {
  description = "\"systemd\" or \"cgroupfs\", for kubelet and the runtime alike. Without this, the one that kubelet has, and on a new node \"systemd\"."
  type        = string
  default     = null

  validation {
    condition     = contains(["systemd", "cgroupfs"], coalesce(var.cgroup_driver, "systemd"))
    error_message = "It must be \"systemd\" or \"cgroupfs\"."
  }
  validation {
    condition     = length(distinct(compact([var.cgroup_driver, try(var.containerd.cgroup_driver, null)]))) < 2
    error_message = "containerd.cgroup_driver differs from it, and kubelet and its runtime must have the same. Give only this one."
  }
}

variable "sandbox_image" {
  description = "The image that holds a pod's namespaces open (the pause image), under any runtime. Without this, the one that kubelet names, or else the runtime's own."
  type        = string
  default     = null
}

variable "cni" {
  description = "bin_dir and conf_dir, under any runtime. Without these, the ones that kubelet has or had, or else /opt/cni/bin and /etc/cni/net.d."
  type        = object({ bin_dir = optional(string), conf_dir = optional(string) })
  default     = {}
  nullable    = false
}

variable "containerd" {
  description = "Inputs for builtin/containerd, used while that is the runtime."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.containerd), local.containerd_inputs)) == 0
    error_message = "builtin/containerd has no ${join(", ", setsubtract(keys(var.containerd), local.containerd_inputs))}. It takes ${join(", ", local.containerd_inputs)}."
  }
}

variable "dockershim" {
  description = "standalone, program, download, socket, stream_port and extra_args, for builtin/dockershim. It is the built-in one unless criproxy is on, or standalone, program or download is given."
  type = object({
    standalone  = optional(bool)
    program     = optional(string)
    download    = optional(object({ url = string, checksum = string }))
    socket      = optional(string, "/var/run/dockershim.sock")
    stream_port = optional(number)
    extra_args  = optional(list(string))
  })
  default  = {}
  nullable = false

  validation {
    condition     = !(var.runtime == "dockershim" && var.criproxy.enabled && var.dockershim.standalone == false)
    error_message = "criproxy needs a standalone dockershim, since the built-in one stops when kubelet looks elsewhere. Leave standalone out."
  }
}

variable "cri_dockerd" {
  description = "download, version, program, adopt, socket and extra_args, for builtin/cri-dockerd."
  type = object({
    download   = optional(object({ url = optional(string), checksum = string }))
    version    = optional(string)
    program    = optional(string)
    adopt      = optional(string)
    socket     = optional(string, "/run/cri-dockerd.sock")
    extra_args = optional(list(string))
  })
  default  = {}
  nullable = false
}

variable "criproxy" {
  description = "enabled; and runtimes, download, version, program, socket, stream_url and verbosity, for builtin/criproxy."
  type = object({
    enabled    = bool
    runtimes   = optional(map(string), {})
    download   = optional(object({ url = optional(string), checksum = string }))
    version    = optional(string)
    program    = optional(string)
    socket     = optional(string, "/run/criproxy.sock")
    stream_url = optional(string)
    verbosity  = optional(number)
  })
  default  = { enabled = false }
  nullable = false
}

variable "gvisor" {
  description = "enabled; and install, version, base_url, key_url, platform and runsc_config, for builtin/gvisor. With enabled = false, its programs are removed too."
  type = object({
    enabled      = bool
    install      = optional(string)
    version      = optional(string)
    base_url     = optional(string)
    key_url      = optional(string)
    platform     = optional(string)
    runsc_config = optional(map(string))
  })
  default = null

  validation {
    condition     = !try(var.gvisor.enabled, false) || var.role == "worker"
    error_message = "gVisor is for untrusted pods, which do not belong on a control plane. Enable it on workers."
  }
  validation {
    condition     = !try(var.gvisor.enabled, false) || var.runtime == "containerd"
    error_message = "gVisor is a handler of containerd, and the runtime is ${var.runtime}. Set runtime = \"containerd\", or turn gVisor off."
  }
}

variable "docker" {
  description = "package, to install where there is no Docker yet; and unused, which says what happens to Docker under containerd: \"keep\", \"stop\" or \"remove\"."
  type        = object({ package = optional(string), unused = optional(string, "keep") })
  default     = {}
  nullable    = false

  validation {
    condition     = contains(["keep", "stop", "remove"], var.docker.unused)
    error_message = "unused must be \"keep\", \"stop\" or \"remove\"."
  }
}

variable "kubelet" {
  description = "extra_args, image_endpoint, flags_file and unit, as kubelet_runtime takes them; and manage: if that is false, you configure kubelet yourself from the kubelet_flags output."
  type = object({
    extra_args     = optional(list(string))
    image_endpoint = optional(string)
    flags_file     = optional(string)
    unit           = optional(string)
    manage         = optional(bool, true)
  })
  default  = {}
  nullable = false

  validation {
    condition     = var.kubelet.manage || var.drain == null && var.uncordon == null && var.kubeconfig == null
    error_message = "With manage = false there is no switch, so drain, uncordon and kubeconfig would be ignored."
  }
}

variable "drain" {
  description = "A command to run before any pod is terminated. Its environment has NODE_NAME, and KUBECONFIG if that is given."
  type        = any
  default     = null
}

variable "uncordon" {
  description = "A command to run once the node works again, on whichever runtime."
  type        = any
  default     = null
}

variable "patience" {
  description = "How long the pods may take to come back before the switch is rolled back, if not \"5m\"."
  type        = string
  default     = null
}

variable "kubeconfig" {
  description = "The absolute path of a kubeconfig, with which kubectl updates the node in the cluster. Without this, those commands are reported."
  type        = string
  default     = null

  validation {
    condition     = startswith(coalesce(var.kubeconfig, "/"), "/")
    error_message = "It must be a whole path, such as \"/etc/kubernetes/admin.conf\"."
  }
}

variable "node_name" {
  description = "The node's name in the cluster, if not the one that kubelet's flags or the host name give."
  type        = string
  default     = null
}

variable "kernel_modules" {
  description = "The kernel modules to load."
  type        = list(string)
  default     = ["overlay", "br_netfilter"]
  nullable    = false
}

variable "sysctls" {
  description = "The sysctl settings to apply."
  type        = map(string)
  default = {
    "net.ipv4.ip_forward"                 = "1"
    "net.bridge.bridge-nf-call-iptables"  = "1"
    "net.bridge.bridge-nf-call-ip6tables" = "1"
  }
  nullable = false
}
