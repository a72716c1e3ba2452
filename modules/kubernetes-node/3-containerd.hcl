locals {
  containerd_inputs = [
    "address", "archive", "cgroup_driver", "cni", "cni_plugins", "config_additions", "config_override", "crictl",
    "default_runtime", "install", "log_level", "nerdctl", "nri", "package", "point_crictl", "registry_mirrors", "root", "runc", "runc_package",
    "runtimes", "sandbox_image", "selinux", "snapshotter", "state", "version",
  ]
  containerd = { for name in local.containerd_inputs : name => try(var.containerd[name], null) }

  # It takes over the settings that were kubelet's. If it runs the pods already, it keeps its own.
  plugins = values(try(tomldecode(file("/etc/containerd/config.toml")).plugins, {}))
  own = {
    sandbox_image = compact([for plugin in local.plugins : try(plugin.sandbox_image, plugin.pinned_images.sandbox, "")])
    cni_bin_dir   = compact([for plugin in local.plugins : try(plugin.cni.bin_dirs[0], plugin.cni.bin_dir, "")])
    cni_conf_dir  = compact([for plugin in local.plugins : try(plugin.cni.conf_dir, "")])
  }
  inherited = merge(
    kubelet_probe.node.inherited,
    { for name, found in local.own : name => found[0] if length(found) > 0 && contains(kubelet_probe.node.in_use, "containerd") },
  )

  # An override says all that there is to say.
  inherits = local.containerd.config_override == null
  containerd_image = (
    local.containerd.sandbox_image != null ? local.containerd.sandbox_image :
    var.sandbox_image != null || !local.inherits ? var.sandbox_image : lookup(local.inherited, "sandbox_image", null)
  )

  # Where plugins are to be installed must be known at load, and so cannot be inherited.
  declared_cni = merge({ for name, dir in var.cni : name => dir if dir != null }, try(coalesce(local.containerd.cni), {}))
  containerd_cni = {
    bin_dir = (
      try(local.declared_cni.bin_dir, null) != null ? local.declared_cni.bin_dir :
      local.containerd.cni_plugins != null ? "/opt/cni/bin" : split(",", lookup(local.inherited, "cni_bin_dir", "/opt/cni/bin"))[0]
    )
    conf_dir = can(local.declared_cni.conf_dir) || !local.inherits ? try(local.declared_cni.conf_dir, null) : lookup(local.inherited, "cni_conf_dir", null)
  }
}

module "gvisor" {
  source       = "builtin/gvisor"
  when         = local.has_gvisor
  install      = var.gvisor.install
  version      = var.gvisor.version
  base_url     = var.gvisor.base_url
  key_url      = var.gvisor.key_url
  platform     = var.gvisor.platform
  runsc_config = var.gvisor.runsc_config
  require      = [kubelet_probe.node]
}

module "containerd" {
  source  = "builtin/containerd"
  when    = local.on_containerd
  require = [kubelet_probe.node]

  address          = local.containerd.address
  archive          = local.containerd.archive
  cgroup_driver    = kubelet_probe.node.cgroup_driver
  cni              = merge(local.declared_cni, local.containerd_cni)
  cni_plugins      = local.containerd.cni_plugins
  config_additions = local.containerd.config_additions
  config_override  = local.containerd.config_override
  crictl           = local.containerd.crictl
  default_runtime  = local.containerd.default_runtime
  install          = local.containerd.install
  log_level        = local.containerd.log_level
  nerdctl          = local.containerd.nerdctl
  nri              = local.containerd.nri
  package          = local.containerd.package
  point_crictl     = false
  registry_mirrors = local.containerd.registry_mirrors
  root             = local.containerd.root
  runc             = local.containerd.runc
  runc_package     = local.containerd.runc_package
  runtimes         = merge(try(coalesce(local.containerd.runtimes), {}), { for name in ["runsc"] : name => module.gvisor.runtime if local.has_gvisor })
  sandbox_image    = local.containerd_image
  selinux          = local.containerd.selinux
  snapshotter      = local.containerd.snapshotter
  state            = local.containerd.state
  version          = local.containerd.version
}
