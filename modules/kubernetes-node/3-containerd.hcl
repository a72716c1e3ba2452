locals {
  containerd_inputs = [
    "address", "adopt", "archive", "cgroup_driver", "cni", "cni_plugins", "config_additions", "config_override", "crictl", "default_runtime",
    "defaults", "install", "log_level", "nerdctl", "nri", "open_files", "package", "point_crictl", "proxy", "registries", "registry_mirrors",
    "root", "runc", "runc_package", "runtimes", "sandbox_image", "selinux", "snapshotter", "state", "version",
  ]
  containerd = { for name in local.containerd_inputs : name => try(var.containerd[name], null) }

  # It takes over the settings that were kubelet's. One that runs the pods, and has no record of what was found, keeps its own.
  keeps_own = local.on_containerd && local.containerd.adopt != "replace" && !containerd_probe.node.keeps && contains(kubelet_probe.node.in_use, "containerd")
  plugins   = values(try(tomldecode(file("/etc/containerd/config.toml")).plugins, {}))
  own = {
    sandbox_image = compact([for plugin in local.plugins : try(plugin.sandbox_image, plugin.pinned_images.sandbox, "")])
    cni_bin_dir   = compact([for plugin in local.plugins : try(plugin.cni.bin_dirs[0], plugin.cni.bin_dir, "")])
    cni_conf_dir  = compact([for plugin in local.plugins : try(plugin.cni.conf_dir, "")])
  }
  inherited = merge(
    kubelet_probe.node.inherited,
    { for name, found in local.own : name => nonsensitive(found[0]) if local.keeps_own && nonsensitive(length(found) > 0) },
    try(coalesce(local.containerd.defaults), {}),
  )
  containerd_cni = merge({ for name, dir in var.cni : name => dir if dir != null }, try(coalesce(local.containerd.cni), {}))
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
  adopt            = local.containerd.adopt
  archive          = local.containerd.archive
  cgroup_driver    = kubelet_probe.node.cgroup_driver
  cni              = local.containerd_cni
  cni_plugins      = local.containerd.cni_plugins
  config_additions = local.containerd.config_additions
  config_override  = local.containerd.config_override
  crictl           = local.containerd.crictl
  default_runtime  = local.containerd.default_runtime
  install          = local.containerd.install
  log_level        = local.containerd.log_level
  nerdctl          = local.containerd.nerdctl
  nri              = local.containerd.nri
  open_files       = local.containerd.open_files
  package          = local.containerd.package
  point_crictl     = false
  proxy            = local.containerd.proxy
  registries       = local.containerd.registries
  registry_mirrors = local.containerd.registry_mirrors
  root             = local.containerd.root
  runc             = local.containerd.runc
  runc_package     = local.containerd.runc_package
  runtimes         = merge(try(coalesce(local.containerd.runtimes), {}), { for name in ["runsc"] : name => module.gvisor.runtime if local.has_gvisor })
  sandbox_image    = try(coalesce(local.containerd.sandbox_image), var.sandbox_image)
  selinux          = local.containerd.selinux
  snapshotter      = local.containerd.snapshotter
  state            = local.containerd.state
  version          = local.containerd.version

  defaults = {
    sandbox_image = lookup(local.inherited, "sandbox_image", null)
    cni_bin_dir   = split(",", lookup(local.inherited, "cni_bin_dir", "/opt/cni/bin"))[0]
    cni_conf_dir  = lookup(local.inherited, "cni_conf_dir", null)
  }
}
