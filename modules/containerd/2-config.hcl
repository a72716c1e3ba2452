locals {
  schema = version_match(local.installed, ">= 2.3") ? 4 : version_match(local.installed, ">= 2.0") ? 3 : 2

  sandbox_image = coalesce(var.sandbox_image, "registry.k8s.io/pause:3.10.1")

  packaged_cni = { debian = "/usr/lib/cni", redhat = "/usr/libexec/cni", suse = "/usr/libexec/cni" }
  cni_bin_dir = coalesce(
    var.cni.bin_dir,
    var.install == "package" && var.package == "containerd" && var.cni_plugins == null ? lookup(local.packaged_cni, fact.os.family, null) : null,
    "/opt/cni/bin",
  )

  # On 1.x, naming any handler erases the built-in runc, so that is always written in full.
  runc_shim = "io.containerd.runc.v2"
  given     = merge({ runc = {} }, { for name, handler in var.runtimes : name => handler if handler != null })
  handlers = {
    for name, handler in local.given : name => deepmerge(
      try(handler.runtime_type, local.runc_shim) != local.runc_shim ? null : {
        runtime_type = local.runc_shim
        options      = { SystemdCgroup = var.cgroup_driver == "systemd" }
      },
      { for key, value in handler : key => value if key != "runsc_config" },
    )
  }

  runtime = {
    enable_selinux = var.selinux ? true : null
    containerd     = { default_runtime_name = var.default_runtime, runtimes = local.handlers }
    cni = {
      bin_dir       = version_match(local.installed, "< 2.1") ? local.cni_bin_dir : null
      bin_dirs      = version_match(local.installed, "< 2.1") ? null : [local.cni_bin_dir]
      conf_dir      = var.cni.conf_dir
      conf_template = var.cni.conf_template
    }
  }

  # config_path is set even with no mirrors, so that the first one needs no restart.
  has_old_mirrors = anytrue([for plugin in values(try(var.config_additions.plugins, {})) : can(plugin.registry.mirrors)])
  registry        = { config_path = local.has_old_mirrors ? "" : local.hosts_dir }

  # Schema 3 splits the CRI plugin in two, and schema 4 makes a plugin of the socket.
  cri = [
    {
      "io.containerd.grpc.v1.cri" = deepmerge(local.runtime, {
        sandbox_image = local.sandbox_image
        containerd    = { snapshotter = var.snapshotter }
        registry      = local.registry
      })
    },
    {
      "io.containerd.cri.v1.runtime" = local.runtime
      "io.containerd.cri.v1.images" = {
        snapshotter   = var.snapshotter
        pinned_images = { sandbox = local.sandbox_image }
        registry      = local.registry
      }
    },
  ][local.schema == 2 ? 0 : 1]
  socket = [
    { grpc = { address = var.address } },
    { plugins = { "io.containerd.server.v1.grpc" = { address = var.address } } },
  ][local.schema == 4 ? 1 : 0]

  # From 2.0 on NRI is on unless it is turned off.
  nri = {
    disable                     = !var.nri.enabled
    socket_path                 = var.nri.socket_path
    plugin_registration_timeout = var.nri.plugin_registration_timeout
    plugin_request_timeout      = var.nri.plugin_request_timeout
  }
  has_nri = version_match(local.installed, ">= 1.7")

  generated = deepmerge(
    {
      version = local.schema
      root    = var.root
      state   = var.state
      debug   = var.log_level == null ? null : { level = var.log_level }
      plugins = merge(local.cri, { "io.containerd.nri.v1.nri" = local.has_nri ? local.nri : null })
    },
    local.socket,
    var.config_additions,
  )
  text = var.config_override != null ? var.config_override : "# Managed by trueup. Changes here are overwritten.\n\n${tomlencode(local.generated)}"

  # containerd takes each of these mistakes without a word, and then runs on other settings.
  written        = tomldecode(local.text)
  written_schema = try(local.written.version, 1)
  plugin_names   = keys(try(local.written.plugins, {}))
  cri_imports = [
    for path in flatten([
      for pattern in try(local.written.imports, []) : [
        for name in fileset(startswith(pattern, "/") ? "/" : "/etc/containerd", trimprefix(pattern, "/")) :
        "${startswith(pattern, "/") ? "" : "/etc/containerd"}/${name}"
      ]
    ]) : path if path != local.config_path && can(tomldecode(file(path)).plugins["io.containerd.grpc.v1.cri"])
  ]
  problems = compact([
    var.nri.enabled && !local.has_nri ? "nri needs containerd 1.7.0 or later" : "",
    local.written_schema > local.schema ? "the config has version = ${local.written_schema}, but this containerd takes at most ${local.schema}" : "",
    local.written_schema == 1 && anytrue([for name in local.plugin_names : startswith(name, "io.containerd.")])
    ? "the config has long plugin names but no version, so they would be ignored; add version = ${local.schema}" : "",
    local.written_schema <= 2 && anytrue([for name in local.plugin_names : startswith(name, "io.containerd.cri.v1.")])
    ? "the config has io.containerd.cri.v1 plugins, which version ${local.written_schema} ignores; there they are io.containerd.grpc.v1.cri" : "",
    local.written_schema >= 3 && anytrue([for key in ["containerd", "cni", "registry", "sandbox_image"] : can(local.written.plugins["io.containerd.grpc.v1.cri"][key])])
    ? "the config has settings under io.containerd.grpc.v1.cri, which version ${local.written_schema} ignores; move them to io.containerd.cri.v1.runtime or .images" : "",
    local.schema == 2 && length(local.cri_imports) > 0
    ? "on containerd 1.x, importing ${join(", ", local.cri_imports)} would erase all other CRI settings; move them to config_additions" : "",
  ])

  # A registry's login is a secret even if nobody has marked it.
  has_secret = issensitive(local.text) || nonsensitive(can(regex("(?i)\\b(password|auth|identitytoken|authorization)\"?\\s*=", local.text)))

  config_path = "/etc/containerd/config.toml"
}

assert "config" {
  condition = length(local.problems) == 0
  message   = "containerd ${local.installed} keeps its old config: ${join("; ", local.problems)}"
}

# containerd 1.x calls a shim by version 2 of the task API. With a shim that has only version 3, it
# would start well and fail at the first pod. A shim has the name of each version it serves in its text.
locals {
  has_gvisor = anytrue([for handler in values(local.given) : try(handler.runtime_type, "") == "io.containerd.runsc.v1"])
}

probe "shim" {
  when          = local.has_gvisor
  run           = "shim=$(command -v containerd-shim-runsc-v1) && grep -qF containerd.task.v3.Task \"$shim\" && ! grep -qF containerd.task.v2.Task \"$shim\""
  allow_failure = true
}

assert "shim" {
  when      = local.has_gvisor
  condition = local.schema > 2 || probe.shim.exit_code != 0
  message   = "this release of gVisor needs containerd 2, and this is ${local.installed}; set install = \"archive\" with a version of 2.0 or later, or install an older gVisor"
}

file "config" {
  path     = local.config_path
  content  = local.text
  mode     = local.has_secret ? "0600" : "0644"
  makedirs = true
  validate = "${local.program} --config %s config dump > /dev/null"
  require  = [assert.config, assert.shim]
}

# gVisor's shim takes its flags from a file, and ignores SystemdCgroup in the handler. The file is
# written here, where the driver is known. The shim reads it for each new pod, so it needs no restart.
file "runsc" {
  for_each = { for name, handler in local.given : name => handler if can(handler.runsc_config) }
  path     = each.value.options.ConfigPath
  mode     = anytrue([for flag in values(each.value.runsc_config) : issensitive(flag)]) ? "0600" : "0644"
  makedirs = true
  content = tomlencode({
    runsc_config = merge(each.value.runsc_config, {
      systemd-cgroup = var.cgroup_driver == "systemd" && fact.cgroup_version == 2 ? "true" : null
    })
  })
}

file_setting "crictl" {
  when   = var.point_crictl
  path   = "/etc/crictl.yaml"
  set    = { runtime-endpoint = local.endpoint }
  create = true
}
