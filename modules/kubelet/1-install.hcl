# The order is kubeadm's: its own program, the upgrade of the node, and only then kubelet's program.

locals {
  version    = trimprefix(var.version, "v")
  by_package = var.install == "package"
  is_debian  = fact.os.family == "debian"
  base_url   = trimsuffix(coalesce(var.base_url, local.by_package ? "https://pkgs.k8s.io" : "https://dl.k8s.io/release"), "/")
  repository = "${local.base_url}/core:/stable:/v${regex("^\\d+\\.\\d+", local.version)}"
  binaries   = "${local.base_url}/v${local.version}/bin/linux/${fact.arch}"

  has_repository = local.by_package && var.repository
  # dnf can hold a package only with a plugin, so there the repository excludes them, as upstream has it.
  is_excluded = fact.os.family == "redhat" && local.has_repository
  hold        = fact.os.family == "redhat" ? null : true
}

# A unit that is there already stays, so it must start what is installed here, and take the config.
unit_probe "kubelet" {
  mark = local.description
}

locals {
  description    = "kubelet, as builtin/kubelet installs it"
  is_ours        = strcontains(try(file("/etc/systemd/system/kubelet.service"), ""), local.description)
  has_other_unit = !local.is_ours && unit_probe.kubelet.program != ""
  program        = local.by_package ? "/usr/bin/kubelet" : "/usr/local/bin/kubelet"
}

assert "program" {
  condition = !local.has_other_unit || unit_probe.kubelet.program == local.program
  message   = "kubelet.service starts ${unit_probe.kubelet.program}, and install = \"${var.install}\" would put kubelet at ${local.program}; choose the other install, or change the unit"
}

assert "config" {
  when      = local.has_config
  condition = !local.has_other_unit || strcontains(unit_probe.kubelet.arguments, "$KUBELET_CONFIG_ARGS")
  message   = "kubelet.service does not pass $KUBELET_CONFIG_ARGS as kubeadm's unit does, so config would not reach kubelet"
}

kubeadm_upgrade "check" {
  version = local.version
  phase   = "check"
  require = [assert.program, assert.config]
}

package "ca-certificates" {
  when = startswith(local.base_url, "https:") && (local.has_repository || !local.by_package)
}

apt_repository "kubernetes" {
  when    = local.has_repository && local.is_debian
  url     = "${local.repository}/deb/"
  suites  = "/"
  key_url = "${local.repository}/deb/Release.key"
  require = [kubeadm_upgrade.check, package.ca-certificates]
}

rpm_repository "kubernetes" {
  when    = local.has_repository && !local.is_debian
  url     = "${local.repository}/rpm/"
  key_url = "${local.repository}/rpm/repodata/repomd.xml.key"
  options = local.is_excluded ? { exclude = "kubelet kubeadm kubectl" } : {}
  require = [kubeadm_upgrade.check, package.ca-certificates]
}

package "tools" {
  when  = !local.by_package
  names = lookup({ debian = ["conntrack", "iproute2", "iptables"], redhat = ["conntrack-tools", "iproute"] }, fact.os.family, ["conntrack-tools", "iproute2"])
}

package "kubeadm" {
  when             = local.by_package
  version          = local.version
  hold             = local.hold
  disable_excludes = local.is_excluded ? "kubernetes" : null
  require          = [kubeadm_upgrade.check]
}

download "kubeadm" {
  when     = !local.by_package
  path     = "/usr/local/bin/kubeadm"
  url      = "${local.binaries}/kubeadm"
  checksum = "${local.binaries}/kubeadm.sha256"
  mode     = "0755"
  makedirs = true
  require  = [kubeadm_upgrade.check]
}

kubeadm_upgrade "node" {
  version    = local.version
  phase      = "node"
  config     = var.upgrade_config
  drain      = var.drain
  kubeconfig = var.kubeconfig
  require    = [package.tools, package.kubeadm, download.kubeadm]
}

package "program" {
  when             = local.by_package
  for_each         = ["kubelet", "kubectl"]
  name             = each.key
  version          = local.version
  hold             = local.hold
  disable_excludes = local.is_excluded ? "kubernetes" : null
  require          = [kubeadm_upgrade.node]
}

download "program" {
  when     = !local.by_package
  for_each = ["kubelet", "kubectl"]
  path     = "/usr/local/bin/${each.key}"
  url      = "${local.binaries}/${each.key}"
  checksum = "${local.binaries}/${each.key}.sha256"
  mode     = "0755"
  require  = [kubeadm_upgrade.node]
}
