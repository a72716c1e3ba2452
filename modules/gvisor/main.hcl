locals {
  present  = var.ensure == "present"
  base_url = trimsuffix(var.base_url, "/")
  release  = "${local.base_url}/release/${coalesce(var.version, "latest")}/${fact.arch == "arm64" ? "aarch64" : "x86_64"}"
  programs = ["runsc", "containerd-shim-runsc-v1"]

  # A removal covers both ways in, since the one that was used need not be the one that is named now.
  removes    = !local.present && var.install != "none"
  by_apt     = local.present ? var.install == "apt" : local.removes && fact.os.family == "debian"
  by_archive = local.present && var.install == "archive"

  # Older releases are two loose files. Newer ones need gvisor-bin/ beside runsc, and come as a tarball.
  is_tarball = version_match(coalesce(var.version, "99999999"), ">= 20260721")
  # The kernel that is needed went up with the first release after this one.
  oldest_kernel = version_match(coalesce(var.version, "99999999"), "< 20260818") ? "4.14.77" : "5.6"

  # Upstream's package owns /etc/containerd/runsc.toml.
  config_path = "/etc/containerd/runsc/config.toml"
  labels      = { "gvisor.dev/runtime" = "runsc" }
}

probe "kvm" {
  when          = local.present && var.platform == "kvm"
  run           = ["sh", "-c", "exec 3<> /dev/kvm"]
  onlyif        = ["test", "-c", "/dev/kvm"]
  allow_failure = true
}

assert "platform" {
  when      = local.present && var.platform == "kvm"
  condition = probe.kvm.exit_code == 0
  message   = "the kvm platform needs a /dev/kvm that can be opened, and this machine has none; use systrap"
}

assert "kernel" {
  when      = local.present
  condition = version_match(fact.kernel.release, ">= ${local.oldest_kernel}")
  message   = "this release of gVisor needs Linux ${local.oldest_kernel} or later, and this is ${fact.kernel.release}"
  require   = [assert.platform]
}

package "ca-certificates" {
  when = local.present && var.install != "none" && (startswith(var.base_url, "https:") || var.install == "apt" && startswith(var.key_url, "https:"))
}

apt_repository "gvisor" {
  when    = local.by_apt
  ensure  = var.ensure
  url     = local.base_url
  suites  = var.version == null ? "release" : substr(var.version, 0, 8)
  key_url = var.key_url
  require = [assert.kernel, package.ca-certificates]
}

package "runsc" {
  when    = local.by_apt
  ensure  = local.present ? "present" : "purged"
  version = var.version == null ? null : "*${var.version}*"
}

archive "release" {
  when     = local.removes || local.by_archive && local.is_tarball
  ensure   = var.ensure
  name     = "gvisor"
  path     = "/usr/local/bin"
  url      = "${local.release}/gvisor.tar.bz2"
  checksum = "${local.release}/gvisor.tar.bz2.sha512"
  require  = [assert.kernel]
}

download "program" {
  when     = local.removes || local.by_archive && !local.is_tarball
  for_each = local.programs
  ensure   = var.ensure
  path     = "/usr/local/bin/${each.key}"
  url      = "${local.release}/${each.key}"
  checksum = "${local.release}/${each.key}.sha512"
  mode     = "0755"
  only_own = true
  require  = [assert.kernel, archive.release]
}

# A handler whose programs are missing would fail only when the first pod asks for it.
probe "installed" {
  when    = local.present
  run     = "for program in ${join(" ", local.programs)}; do command -v $program || { echo $program is not installed; exit 1; }; done"
  require = [assert.kernel, package.runsc, archive.release, download.program]
}

# So would a flag that this runsc does not have.
probe "flags" {
  when    = local.present && length(var.runsc_config) > 0
  run     = "runsc ${join(" ", [for flag, value in var.runsc_config : "'--${flag}=${replace(value, "'", "'\\''")}'"])} --version > /dev/null 2>&1 || { echo runsc refuses a flag or a value of runsc_config; exit 1; }"
  require = [probe.installed]
}

# builtin/containerd writes it, since it knows the cgroup driver.
file "config" {
  when   = !local.present
  ensure = "absent"
  path   = local.config_path
}

output "runtime" {
  description = "The handler, for runtimes of builtin/containerd, under the name runsc. Null if gVisor is absent."
  value = !local.present ? null : {
    runtime_type    = "io.containerd.runsc.v1"
    pod_annotations = ["dev.gvisor.*"]
    # Without both of these, the shim ignores its config.
    options      = { TypeUrl = "io.containerd.runsc.v1.options", ConfigPath = local.config_path }
    runsc_config = merge(var.runsc_config, { platform = var.platform })
  }
}

output "runtime_class" {
  description = "The manifest of the RuntimeClass named gvisor, as YAML. It sends pods to the nodes that have node_labels."
  value = yamlencode({
    apiVersion = "node.k8s.io/v1"
    kind       = "RuntimeClass"
    metadata   = { name = "gvisor" }
    handler    = "runsc"
    scheduling = { nodeSelector = local.labels }
  })
}

output "node_labels" {
  description = "The labels to give this node. There are none if gVisor is absent."
  value       = { for name, value in local.labels : name => value if local.present }
}
