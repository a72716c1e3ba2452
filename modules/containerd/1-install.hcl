locals {
  from_archive = var.install == "archive"
  program      = local.from_archive ? "/usr/local/bin/containerd" : "containerd"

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
      runc        = local.from_archive ? var.runc : null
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
    cni_plugins = { path = local.cni_bin_dir, include = null }
    crictl      = { path = "/usr/local/bin", include = ["crictl"] }
    nerdctl     = { path = "/usr/local/bin", include = ["nerdctl"] }
  }
}

assert "releases" {
  when      = length(local.wanted) > 0
  condition = length(local.releases) == length(local.wanted)
  message   = "there is no version, and no archive for ${fact.arch}, of: ${join(", ", setsubtract(keys(local.wanted), keys(local.releases)))}"
}

package "containerd" {
  when    = var.install == "package"
  name    = var.package
  version = var.version
}

package "runc" {
  when = var.runc_package != null
  name = var.runc_package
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
  require  = [assert.releases]
}

download "runc" {
  when     = contains(keys(local.releases), "runc") && var.runc_package == null
  path     = "/usr/local/sbin/runc"
  url      = local.releases.runc.url
  checksum = local.releases.runc.checksum
  mode     = "0755"
  makedirs = true
  require  = [assert.releases]
}

# A package labels its own files.
command "label" {
  when      = var.selinux && local.from_archive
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
  require = [package.containerd]
}

systemd_unit "containerd" {
  when    = local.from_archive || local.leaves_archive
  ensure  = local.from_archive ? "present" : "absent"
  require = [assert.releases, archive.former]
  sections = {
    Unit = { Description = local.description, After = "network.target local-fs.target" }
    Service = {
      Type         = "notify"
      ExecStartPre = "-/sbin/modprobe overlay"
      ExecStart    = local.program
      Restart      = "always"
      RestartSec   = 5

      # Containers are not the daemon's: they keep their cgroups, and outlive its restart.
      Delegate = true
      KillMode = "process"

      LimitCORE      = "infinity"
      LimitNPROC     = "infinity"
      TasksMax       = "infinity"
      OOMScoreAdjust = -999
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

locals {
  daemon = concat([package.containerd, archive.former], [for name in keys(local.releases) : archive.release[name] if name == "containerd"])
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
