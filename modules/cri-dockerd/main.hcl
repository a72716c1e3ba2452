locals {
  present = var.ensure == "present"
  own     = "/usr/local/bin/cri-dockerd"
  program = var.download != null ? local.own : coalesce(var.program, fileexists(local.own) ? local.own : "/usr/bin/cri-dockerd")
  version = trimprefix(coalesce(var.version, "v"), "v")
}

kubelet_probe "node" {
  when            = local.present
  runtime         = "cri-dockerd"
  socket          = var.socket
  runtime_version = var.version
  runtime_program = var.download == null ? local.program : null
  cgroup_driver   = var.cgroup_driver
  cni_bin_dir     = var.cni.bin_dir
  cni_conf_dir    = var.cni.conf_dir
  unit            = var.kubelet.unit
  flags_file      = var.kubelet.flags_file
  manage          = false
}

archive "release" {
  when             = local.present && var.download != null
  name             = "cri-dockerd"
  path             = dirname(local.own)
  url              = coalesce(var.download.url, "https://github.com/Mirantis/cri-dockerd/releases/download/v${local.version}/cri-dockerd-${local.version}.${fact.arch}.tgz")
  checksum         = var.download.checksum
  strip_components = 1
  include          = ["cri-dockerd"]
  require          = [kubelet_probe.node]
}

probe "installed" {
  when    = local.present && var.download == null
  run     = "test -x \"$PROGRAM\" || { echo \"there is no $PROGRAM; install its package, or give cri-dockerd a version and download = { checksum = … }\"; exit 1; }"
  env     = { PROGRAM = local.program }
  require = [kubelet_probe.node]
}

service "docker" {
  when    = local.present
  require = [kubelet_probe.node]
}

systemd_unit "socket" {
  name    = "cri-docker.socket"
  ensure  = var.ensure
  require = [kubelet_probe.node, archive.release, probe.installed]
  sections = {
    Unit    = { Description = "The socket of cri-dockerd, as builtin/cri-dockerd installs it", PartOf = "cri-docker.service" }
    Socket  = { ListenStream = var.socket, SocketMode = "0660", SocketUser = "root", SocketGroup = "docker" }
    Install = { WantedBy = "sockets.target" }
  }
}

systemd_unit "service" {
  name    = "cri-docker"
  ensure  = var.ensure
  require = [kubelet_probe.node, archive.release, probe.installed]
  sections = !local.present ? null : {
    Unit = {
      Description = "cri-dockerd, as builtin/cri-dockerd installs it"
      Requires    = "cri-docker.socket"
      Wants       = "docker.service"
      After       = "docker.service cri-docker.socket"
      Before      = "kubelet.service"
    }
    Service = {
      Type = "notify"
      ExecStart = systemd_quote(concat(
        [local.program, "--container-runtime-endpoint=fd://"],
        formatlist("--pod-infra-container-image=%s", compact([try(coalesce(var.sandbox_image, kubelet_probe.node.inherited.sandbox_image), var.sandbox_image)])),
        kubelet_probe.node.shim_flags,
        var.extra_args,
      ))
      Restart    = "always"
      RestartSec = 5
      Delegate   = true
      KillMode   = "process"
      TasksMax   = "infinity"
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

# A socket that still listened would start the service again.
service "socket" {
  name    = "cri-docker.socket"
  ensure  = local.present ? "running" : "stopped"
  enabled = local.present
  require = [service.docker]
}

service "cri-docker" {
  ensure  = local.present ? "running" : "stopped"
  enabled = local.present
  require = [service.socket]
  watch   = [archive.release]
  health  = local.present ? { cri = var.socket, timeout = "2m" } : null

  # The first time, there is no unit to go back to.
  rollback = fileexists("/etc/systemd/system/cri-docker.service")
}

archive "former" {
  when    = !local.present
  ensure  = "absent"
  name    = "cri-dockerd"
  path    = dirname(local.own)
  require = [service.cri-docker]
}

output "endpoint" {
  description = "Its socket, as kubelet and crictl take it. Null if it is absent."
  value       = local.present ? "unix://${var.socket}" : null
}
