locals {
  containerd_inputs = [
    "address", "archive", "cgroup_driver", "cni", "cni_plugins", "config_additions", "config_override", "crictl",
    "default_runtime", "install", "log_level", "nerdctl", "nri", "package", "point_crictl", "registry_mirrors", "root", "runc", "runc_package",
    "runtimes", "sandbox_image", "selinux", "snapshotter", "state", "version",
  ]
  containerd = { for name in local.containerd_inputs : name => try(var.containerd[name], null) }

  # containerd takes over the settings that were kubelet's, unless an override says all there is to say.
  inherits = local.containerd.config_override == null
  containerd_image = !local.inherits ? local.containerd.sandbox_image : one(slice(concat(compact([
    local.containerd.sandbox_image, var.sandbox_image, lookup(kubelet_probe.node.inherited, "sandbox_image", ""),
  ]), [null]), 0, 1))

  # Where plugins are to be installed must be known at load, and so cannot come from kubelet.
  declared_cni = merge({ for name, dir in var.cni : name => dir if dir != null }, try(coalesce(local.containerd.cni), {}))
  containerd_cni = merge(
    {
      bin_dir  = local.containerd.cni_plugins != null ? "/opt/cni/bin" : split(",", lookup(kubelet_probe.node.inherited, "cni_bin_dir", "/opt/cni/bin"))[0]
      conf_dir = local.inherits ? lookup(kubelet_probe.node.inherited, "cni_conf_dir", null) : null
    },
    local.declared_cni,
  )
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
