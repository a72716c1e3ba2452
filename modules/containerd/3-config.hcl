# Settings have the names of schema 3 here. They are written under those of the installed release.

locals {
  cgroup_driver = var.config_override != null ? local.found.cgroup_driver : coalesce(var.cgroup_driver, local.found.cgroup_driver)
  socket        = coalesce(var.address, local.found.socket)

  packaged_cni = { debian = "/usr/lib/cni", redhat = "/usr/libexec/cni", suse = "/usr/libexec/cni" }
  default_cni = coalesce(
    var.defaults.cni_bin_dir,
    var.install == "package" && local.package == "containerd" ? lookup(local.packaged_cni, fact.os.family, null) : null,
    "/opt/cni/bin",
  )
  defaults = tomlencode({
    grpc = { address = "/run/containerd/containerd.sock" }
    plugins = {
      "io.containerd.cri.v1.runtime" = {
        containerd = { default_runtime_name = "runc" }
        cni        = { bin_dir = local.default_cni, conf_dir = var.defaults.cni_conf_dir }
      }
      "io.containerd.cri.v1.images" = {
        pinned_images = { sandbox = coalesce(var.defaults.sandbox_image, "registry.k8s.io/pause:3.10.1") }
        # It is set even with no mirrors, so that the first one needs no restart.
        registry = { config_path = local.hosts_dir }
      }
      # From 2.0 on NRI is on unless it is turned off.
      "io.containerd.nri.v1.nri" = { disable = true }
    }
  })

  handlers = { for name, handler in var.runtimes : name => handler if handler != null }
  settings = tomlencode({
    root  = var.root
    state = var.state
    grpc  = { address = var.address }
    debug = { level = var.log_level }
    plugins = {
      "io.containerd.cri.v1.runtime" = {
        enable_selinux = var.selinux == false && !local.found.keeps ? null : var.selinux
        containerd = {
          default_runtime_name = var.default_runtime
          runtimes             = { for name, handler in local.handlers : name => { for key, value in handler : key => value if key != "runsc_config" } }
        }
        cni = {
          bin_dir       = var.cni_plugins == null ? var.cni.bin_dir : local.unpacked.cni_plugins.path
          conf_dir      = var.cni.conf_dir
          conf_template = var.cni.conf_template
        }
      }
      "io.containerd.cri.v1.images" = {
        snapshotter   = var.snapshotter
        pinned_images = { sandbox = var.sandbox_image }
        registry      = { configs = local.logins }
      }
      "io.containerd.nri.v1.nri" = {
        disable                     = var.nri.enabled == null ? null : !var.nri.enabled
        socket_path                 = var.nri.socket_path
        plugin_registration_timeout = var.nri.plugin_registration_timeout
        plugin_request_timeout      = var.nri.plugin_request_timeout
      }
    }
  })
  additions = tomlencode(var.config_additions)
}

containerd_preflight "next" {
  when          = local.from_archive || var.version != null && var.install == "package" && !local.leaves_archive
  version       = length(var.archive) == 0 ? local.next_version : null
  url           = try(local.releases.containerd.url, null)
  checksum      = try(local.releases.containerd.checksum, null)
  adopt         = var.adopt
  is_new        = local.found.is_new
  defaults      = local.defaults
  settings      = local.settings
  additions     = local.additions
  override      = var.config_override
  handlers      = keys(local.handlers)
  cgroup_driver = local.cgroup_driver
  uses_hosts    = local.uses_hosts
  require       = [assert.releases, assert.package, package.ca-certificates]
}

# On the way back from an archive, the package's program is there before it takes over.
containerd_preflight "packaged" {
  when          = local.leaves_archive
  program       = "/usr/bin/containerd"
  adopt         = var.adopt
  is_new        = local.found.is_new
  defaults      = local.defaults
  settings      = local.settings
  additions     = local.additions
  override      = var.config_override
  handlers      = keys(local.handlers)
  cgroup_driver = local.cgroup_driver
  uses_hosts    = local.uses_hosts
  require       = [package.containerd, package.dockers]
}

# containerd 1.x calls a shim by version 2 of the task API. With a shim that has only version 3, it
# would start well and fail at the first pod. A shim has the name of each version it serves in its text.
locals {
  has_gvisor = anytrue([for handler in values(local.handlers) : try(handler.runtime_type, "") == "io.containerd.runsc.v1"])
}

probe "shim" {
  when          = local.has_gvisor
  run           = "shim=$(command -v containerd-shim-runsc-v1) && grep -qF containerd.task.v3.Task \"$shim\" && ! grep -qF containerd.task.v2.Task \"$shim\""
  allow_failure = true
}

assert "shim" {
  when      = local.has_gvisor
  condition = version_match(local.installed, ">= 2.0") || probe.shim.exit_code != 0
  message   = "this release of gVisor needs containerd 2, and this is ${local.installed}; set install = \"archive\" with a version of 2.0 or later, or install an older gVisor"
}

containerd_config "main" {
  version       = local.installed
  adopt         = var.adopt
  is_new        = local.found.is_new
  defaults      = local.defaults
  settings      = local.settings
  additions     = local.additions
  override      = var.config_override
  handlers      = keys(local.handlers)
  cgroup_driver = local.cgroup_driver
  uses_hosts    = local.uses_hosts
  require       = [assert.shim, systemd_unit.containerd, systemd_unit.command]
}

# gVisor's shim takes its flags from a file, and ignores SystemdCgroup in the handler. The file is
# written here, where the driver is known. The shim reads it for each new pod, so it needs no restart.
file "runsc" {
  for_each = { for name, handler in local.handlers : name => handler if can(handler.runsc_config) }
  path     = each.value.options.ConfigPath
  mode     = anytrue([for flag in values(each.value.runsc_config) : issensitive(flag)]) ? "0600" : "0644"
  makedirs = true
  content = tomlencode({
    runsc_config = merge(each.value.runsc_config, {
      systemd-cgroup = local.cgroup_driver == "systemd" && fact.cgroup_version == 2 ? "true" : null
    })
  })
}

file_setting "crictl" {
  when   = var.point_crictl
  path   = "/etc/crictl.yaml"
  set    = { runtime-endpoint = local.endpoint }
  create = true
}
