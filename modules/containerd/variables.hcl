variable "adopt" {
  description = "With \"keep\", what containerd had before trueup managed it stays unless it is declared. \"replace\" starts clean."
  type        = string
  default     = "keep"
  nullable    = false

  validation {
    condition     = contains(["keep", "replace"], var.adopt)
    error_message = "It must be \"keep\" or \"replace\"."
  }
}

variable "install" {
  description = "Where containerd comes from: \"package\", \"archive\", or \"none\" if it is there already with its unit."
  type        = string
  default     = "package"
  nullable    = false

  validation {
    condition     = contains(["package", "archive", "none"], var.install)
    error_message = "It must be \"package\", \"archive\" or \"none\"."
  }
  validation {
    condition     = var.install != "archive" || var.version != null || length(var.archive) > 0
    error_message = "To install from an archive, give version for an upstream release, or archive for your own."
  }
  validation {
    condition     = var.install == "archive" || length(var.archive) == 0
    error_message = "archive is given, but would be ignored. Set install = \"archive\"."
  }
}

variable "package" {
  description = "The package of containerd, such as \"containerd.io\" from Docker's repository. Without this, the containerd that is installed, or else the package \"containerd\"."
  type        = string
  default     = null
}

variable "runc_package" {
  description = "A package of runc to install too. containerd's own package usually depends on one."
  type        = string
  default     = null
}

variable "version" {
  description = "For a package, a version as the package type takes it. For an archive, the upstream release, such as \"2.1.4\"."
  type        = string
  default     = null
}

variable "archive" {
  description = "Your own archives of containerd, with its programs under bin/, by architecture: { amd64 = { url = …, checksum = … } }."
  type        = map(object({ url = string, checksum = string }))
  default     = {}
  nullable    = false
}

variable "runc" {
  description = "With an archive, the runc to download: an upstream version, or archive with a url and checksum by architecture."
  type        = object({ version = optional(string, "1.3.5"), archive = optional(map(object({ url = string, checksum = string })), {}) })
  default     = {}
  nullable    = false
}

variable "cni_plugins" {
  description = "Install the CNI plugins: { version = \"1.8.0\" }, or archive as for runc."
  type        = object({ version = optional(string), archive = optional(map(object({ url = string, checksum = string })), {}) })
  default     = null
}

variable "crictl" {
  description = "Install crictl in /usr/local/bin: version or archive, as for cni_plugins."
  type        = object({ version = optional(string), archive = optional(map(object({ url = string, checksum = string })), {}) })
  default     = null
}

variable "point_crictl" {
  description = "Set runtime-endpoint in /etc/crictl.yaml to its socket."
  type        = bool
  default     = true
  nullable    = false
}

variable "nerdctl" {
  description = "Install nerdctl in /usr/local/bin: version or archive, as for cni_plugins."
  type        = object({ version = optional(string), archive = optional(map(object({ url = string, checksum = string })), {}) })
  default     = null
}

variable "cgroup_driver" {
  description = "\"systemd\" or \"cgroupfs\". Without this, that of the kubelet on it, or the one that it was found with, or else \"systemd\"."
  type        = string
  default     = null

  validation {
    condition     = contains(["systemd", "cgroupfs"], coalesce(var.cgroup_driver, "systemd"))
    error_message = "It must be \"systemd\" or \"cgroupfs\"."
  }
}

variable "sandbox_image" {
  description = "The image that holds a pod's namespaces open (the pause image), if not registry.k8s.io/pause:3.10.1."
  type        = string
  default     = null
}

variable "snapshotter" {
  description = "The snapshotter for pods, if not overlayfs."
  type        = string
  default     = null
}

variable "root" {
  description = "Where it keeps images and containers, if not /var/lib/containerd."
  type        = string
  default     = null
}

variable "state" {
  description = "Where it keeps temporary state that does not survive a reboot, if not /run/containerd."
  type        = string
  default     = null
}

variable "address" {
  description = "Its socket, if not /run/containerd/containerd.sock."
  type        = string
  default     = null

  validation {
    condition     = startswith(coalesce(var.address, "/"), "/")
    error_message = "It must be the whole path of a socket, without unix://."
  }
}

variable "log_level" {
  description = "trace, debug, info, warn, error, fatal or panic."
  type        = string
  default     = null

  validation {
    condition     = contains(["trace", "debug", "info", "warn", "error", "fatal", "panic"], coalesce(var.log_level, "info"))
    error_message = "It must be trace, debug, info, warn, error, fatal or panic."
  }
}

variable "selinux" {
  description = "Label containers for SELinux."
  type        = bool
  default     = null
}

variable "cni" {
  description = "bin_dir, conf_dir and conf_template. Without bin_dir, it is where the distribution keeps the plugins for its own package, and otherwise /opt/cni/bin."
  type        = object({ bin_dir = optional(string), conf_dir = optional(string), conf_template = optional(string) })
  default     = {}
  nullable    = false
}

variable "runtimes" {
  description = "Runtime handlers other than runc, by name, each with the keys of its table in config.toml. Without a runtime_type one uses runc's shim, and gets the cgroup driver. A null is left out."
  type        = any
  default     = {}
  nullable    = false

  # containerd ignores a key that it does not know, and the handler would quietly be plain runc.
  validation {
    condition     = length(local.unknown_handler_keys) == 0
    error_message = "A handler has no ${join(", ", local.unknown_handler_keys)}. For gVisor pass module.gvisor.runtime; a shim's own settings go under options, and newer keys in config_additions."
  }
  validation {
    condition     = can(var.runtimes.runsc.runsc_config) || !anytrue([for handler in values(var.runtimes) : can(handler.runsc_config)])
    error_message = "gVisor's handler must be named runsc, since its RuntimeClass asks for that."
  }
}

variable "default_runtime" {
  description = "The handler for pods that name none, if not runc."
  type        = string
  default     = null

  validation {
    condition     = coalesce(var.default_runtime, "runc") == "runc" || try(var.runtimes[var.default_runtime], null) != null
    error_message = "It must be runc, or one of runtimes."
  }
}

variable "registry_mirrors" {
  description = "For each registry, or \"*\" for any, its mirrors in order. A mirror is a URL, or an object with url and any of ca, client_cert and client_key (paths on the machine), headers, capabilities (pull, resolve, push), skip_verify and override_path."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for registry in keys(var.registry_mirrors) : can(regex("^(\\*|\\w[\\w.:-]*)$", registry))])
    error_message = "A registry is a host with an optional port, such as \"docker.io\", or \"*\"."
  }
  validation {
    condition     = alltrue([for mirror in flatten(values(var.registry_mirrors)) : can(regex("^https?://", try(mirror.url, mirror)))])
    error_message = "A mirror is a URL that starts with https:// or http://, or an object with such a url."
  }
  validation {
    condition = alltrue([
      for key in flatten([for mirror in flatten(values(var.registry_mirrors)) : try(keys(mirror), [])]) :
      contains(["url", "ca", "client_cert", "client_key", "headers", "capabilities", "skip_verify", "override_path"], key)
    ])
    error_message = "A mirror takes url, ca, client_cert, client_key, headers, capabilities, skip_verify and override_path."
  }
  validation {
    condition = length(setsubtract(
      flatten([for mirror in flatten(values(var.registry_mirrors)) : try(mirror.capabilities, [])]), ["pull", "resolve", "push"]
    )) == 0
    error_message = "A mirror's capabilities are pull, resolve and push."
  }
}

variable "registries" {
  description = "For each registry or mirror, by its host: username and password; ca, as a file among the states, an absolute path on the machine or PEM text; client_cert, client_key and skip_verify; server, a URL in place of https:// and its host; and fallback = false, never to ask it when its mirrors fail."
  type = map(object({
    username    = optional(string)
    password    = optional(string)
    ca          = optional(string)
    client_cert = optional(string)
    client_key  = optional(string)
    skip_verify = optional(bool)
    server      = optional(string)
    fallback    = optional(bool)
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for registry in keys(var.registries) : can(regex("^(\\*|\\w[\\w.:-]*)$", registry))])
    error_message = "A registry is a host with an optional port, such as \"docker.io\", or \"*\"."
  }
  validation {
    condition     = alltrue([for registry in values(var.registries) : (registry.username == null) == (registry.password == null)])
    error_message = "A login has both a username and a password."
  }
  validation {
    condition     = try(var.registries["*"].username, null) == null
    error_message = "A login is for one host, so \"*\" cannot have one."
  }
}

variable "proxy" {
  description = "The proxy for pulls: the URLs http and https, and no_proxy, a list of the hosts, .domains and networks to reach directly."
  type        = object({ http = optional(string), https = optional(string), no_proxy = optional(list(string)) })
  default     = null

  validation {
    condition     = alltrue([for url in compact([try(var.proxy.http, null), try(var.proxy.https, null)]) : can(regex("^(https?|socks5h?)://[^\\s]+$", url))])
    error_message = "A proxy is a URL, such as \"http://proxy.example.com:3128\"."
  }
}

variable "open_files" {
  description = "Its limit of open files, which containers inherit, if not that of its unit."
  type        = number
  default     = null

  validation {
    condition     = var.open_files == null || can(regex("^[1-9]\\d{3,}$", tostring(var.open_files)))
    error_message = "It must be a whole number of at least 1000."
  }
}

variable "defaults" {
  description = "sandbox_image, cni_bin_dir and cni_conf_dir, for where containerd was found without them and they are not declared."
  type        = object({ sandbox_image = optional(string), cni_bin_dir = optional(string), cni_conf_dir = optional(string) })
  default     = {}
  nullable    = false
}

variable "nri" {
  description = "The Node Resource Interface: enabled, socket_path, plugin_registration_timeout and plugin_request_timeout. It needs containerd 1.7."
  type = object({
    enabled                     = optional(bool)
    socket_path                 = optional(string)
    plugin_registration_timeout = optional(string)
    plugin_request_timeout      = optional(string)
  })
  default  = {}
  nullable = false

  validation {
    condition = alltrue([
      for timeout in compact([var.nri.plugin_registration_timeout, var.nri.plugin_request_timeout]) :
      try(timecmp(timeadd("2000-01-01T00:00:00Z", timeout), "2000-01-01T00:00:00Z") >= 0, false) && can(regex("[1-9]", timeout))
    ])
    error_message = "A timeout is a duration above zero, such as \"2s\"."
  }
}

variable "config_additions" {
  description = "A nested object that is merged into config.toml last. Its keys may be those of any of containerd's schemas. One that containerd would ignore is an error."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = !anytrue([for key in keys(var.config_additions) : strcontains(key, ".")])
    error_message = "A dotted key would be written as one name. Nest it: { debug = { level = \"debug\" } }."
  }
  validation {
    condition = length(var.registry_mirrors) == 0 || !anytrue([
      for plugin in values(try(var.config_additions.plugins, {})) : can(plugin.registry.mirrors)
    ])
    error_message = "It has registry.mirrors, which containerd refuses beside registry_mirrors. Move those mirrors to registry_mirrors."
  }
  validation {
    condition = !anytrue([
      for plugin in values(try(var.config_additions.plugins, {})) : strcontains(try(plugin.registry.config_path, ""), ":")
    ])
    error_message = "config_path must be one directory, since not all of containerd splits a list."
  }
}

variable "config_override" {
  description = "The complete text of config.toml, instead of what the other variables would generate."
  type        = string
  default     = null

  validation {
    condition     = var.config_override == null || can(tomldecode(var.config_override))
    error_message = "It is not valid TOML."
  }
  validation {
    condition     = var.config_override == null || length(local.overridden) == 0
    error_message = "It replaces the whole file, so ${join(", ", local.overridden)} would be lost. Put that in it."
  }
  validation {
    condition     = var.config_override == null || !local.uses_hosts || strcontains(var.config_override, local.hosts_dir)
    error_message = "For registry_mirrors and registries to count, it must set registry.config_path to ${local.hosts_dir}."
  }
}

locals {
  unknown_handler_keys = setsubtract(flatten([for handler in values(var.runtimes) : handler == null ? [] : keys(handler)]), [
    "base_runtime_spec", "cgroup_writable", "cni_conf_dir", "cni_max_conf_num", "container_annotations", "disable_pause_image_pull",
    "io_type", "options", "pod_annotations", "privileged_without_host_devices", "privileged_without_host_devices_all_devices_allowed",
    "runsc_config", "runtime_engine", "runtime_path", "runtime_root", "runtime_type", "sandbox_mode", "sandboxer", "snapshotter",
  ])

  overridden = [
    for name, is_given in {
      config_additions = length(var.config_additions) > 0
      cni              = var.cni.conf_dir != null || var.cni.conf_template != null
      log_level        = var.log_level != null
      nri              = var.nri.enabled == true
      registries       = nonsensitive(length(local.logins) > 0)
      root             = var.root != null
      runtimes         = anytrue([for handler in values(var.runtimes) : handler != null])
      sandbox_image    = var.sandbox_image != null
      snapshotter      = var.snapshotter != null
      state            = var.state != null
    } : name if is_given
  ]
}
