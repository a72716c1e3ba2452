containerd_probe "found" {
  adopt    = var.adopt
  override = var.config_override
}

locals {
  from_archive = var.install == "archive"
  own_program  = "/usr/local/bin/containerd"
  found        = containerd_probe.found

  # What each project calls its release for this machine, and the list of sums beside it.
  upstream = {
    containerd = {
      page = "containerd/containerd", file = "containerd-%s-linux-${fact.arch}.tar.gz", sums = "%s.sha256sum"
    }
    runc = {
      page = "opencontainers/runc", file = "runc.${fact.arch}", sums = "runc.sha256sum"
    }
    cni_plugins = {
      page = "containernetworking/plugins", file = "cni-plugins-linux-${fact.arch}-v%s.tgz", sums = "%s.sha256"
    }
    crictl = {
      page = "kubernetes-sigs/cri-tools", file = "crictl-v%s-linux-${fact.arch}.tar.gz", sums = "%s.sha256"
    }
    nerdctl = {
      page = "containerd/nerdctl", file = "nerdctl-%s-linux-${fact.arch}.tar.gz", sums = "SHA256SUMS"
    }
  }
  wanted = {
    for name, choice in {
      containerd  = local.from_archive ? { version = var.version, archive = var.archive } : null
      runc        = local.from_archive && var.runc_package == null ? var.runc : null
      cni_plugins = var.cni_plugins
      crictl      = var.crictl
      nerdctl     = var.nerdctl
    } : name => choice if choice != null
  }
  upstream_files = {
    for name, choice in local.wanted : name => {
      dir  = "https://github.com/${local.upstream[name].page}/releases/download/v${trimprefix(choice.version, "v")}"
      file = replace(local.upstream[name].file, "%s", trimprefix(choice.version, "v"))
    } if length(choice.archive) == 0 && choice.version != null
  }
  releases = merge(
    { for name, choice in local.wanted : name => choice.archive[fact.arch] if contains(keys(choice.archive), fact.arch) },
    {
      for name, at in local.upstream_files : name => {
        url      = "${at.dir}/${at.file}"
        checksum = "${at.dir}/${replace(local.upstream[name].sums, "%s", at.file)}"
      }
    },
  )
  unpacked = {
    containerd  = { path = "/usr/local", include = ["bin"] }
    cni_plugins = { path = coalesce(var.cni.bin_dir, "/opt/cni/bin"), include = null }
    crictl      = { path = "/usr/local/bin", include = ["crictl"] }
    nerdctl     = { path = "/usr/local/bin", include = ["nerdctl"] }
  }
}

assert "releases" {
  when      = length(local.wanted) > 0
  condition = length(local.releases) == length(local.wanted)
  message   = "there is no version, and no archive for ${fact.arch}, of: ${join(", ", setsubtract(keys(local.wanted), keys(local.releases)))}"
}

# Unless a package is named, the containerd that is there is the one that is used.
locals {
  package      = coalesce(var.package, local.found.package, "containerd")
  is_by_hand   = local.found.installed && !local.leaves_archive && !can(regex("^/(usr/)?s?bin/", local.found.program))
  needs_none   = var.package == null && var.version == null && local.found.installed && !local.leaves_archive
  packages     = var.package != null ? [var.package] : var.version == null ? ["containerd"] : ["containerd", "containerd.io"]
  next_version = try(regex("^(?:\\d+:)?v?(\\d+\\.\\d+(?:\\.\\d+)?)", var.version)[0], null)
}

assert "package" {
  when      = var.install == "package" && var.version != null
  condition = !local.is_by_hand && contains(local.packages, local.package)
  message = (local.is_by_hand
    ? "its unit starts ${local.found.program}, which no package replaces; set install = \"archive\""
    : "it comes from the package ${local.package}; to choose a version, give that as package"
  )
}

package "containerd" {
  when    = var.install == "package"
  name    = local.packages[0]
  version = var.version
  unless  = local.package != local.packages[0] || local.needs_none && local.found.package == ""
  require = [containerd_probe.found, assert.package, containerd_preflight.next]
}

package "dockers" {
  when    = var.install == "package" && length(local.packages) > 1
  name    = "containerd.io"
  version = var.version
  unless  = local.package != "containerd.io"
  require = [assert.package, containerd_preflight.next]
}

package "runc" {
  when    = var.runc_package != null
  name    = var.runc_package
  require = [containerd_probe.found]
}

package "ca-certificates" {
  when = anytrue([for release in values(local.releases) : startswith(release.url, "https:")])
}

archive "release" {
  for_each = { for name, release in local.releases : name => release if name != "runc" }
  name     = each.key
  path     = local.unpacked[each.key].path
  include  = local.unpacked[each.key].include
  url      = each.value.url
  checksum = each.value.checksum
  require  = [containerd_probe.found, assert.releases, containerd_preflight.next]
}

download "runc" {
  when     = contains(keys(local.releases), "runc")
  path     = "/usr/local/sbin/runc"
  url      = local.releases.runc.url
  checksum = local.releases.runc.checksum
  mode     = "0755"
  makedirs = true
  require  = [containerd_probe.found, assert.releases, containerd_preflight.next]
}

# A package labels its own files.
command "label" {
  when      = var.selinux == true && local.from_archive
  run       = "restorecon -RF /usr/local/bin /usr/local/sbin"
  onlyif    = "command -v restorecon"
  onchanges = [archive.release, download.runc]
}

# Going back to a package takes away what an archive brought, which would otherwise still be what runs.
locals {
  description    = "containerd, as builtin/containerd installs it"
  leaves_archive = var.install == "package" && strcontains(try(file("/etc/systemd/system/containerd.service"), ""), local.description)
}

archive "former" {
  when    = local.leaves_archive
  ensure  = "absent"
  name    = "containerd"
  path    = local.unpacked.containerd.path
  require = [package.containerd, package.dockers, containerd_preflight.packaged]
}

locals {
  daemon = concat(
    [package.containerd, package.dockers, archive.former],
    [for name in keys(local.releases) : archive.release[name] if name == "containerd"],
  )
  program = local.from_archive ? local.own_program : local.leaves_archive ? "containerd" : coalesce(local.found.program, "containerd")
}

# The schema follows the program that is there once this run has installed or upgraded it.
probe "version" {
  run     = [local.program, "--version"]
  require = [assert.releases, local.daemon]
}

locals {
  # It prints its name, its Go package, its version and its commit.
  installed = regex("^v?(\\d+\\.\\d+(?:\\.\\d+)?)", split(" ", probe.version.stdout)[2])[0]
}
