locals {
  present = var.ensure == "present"
  own     = "/usr/local/bin/cri-dockerd"
  program = var.download != null ? local.own : coalesce(var.program, fileexists(local.own) ? local.own : "/usr/bin/cri-dockerd")
  version = trimprefix(coalesce(var.version, "v"), "v")

  description = "cri-dockerd, as builtin/cri-dockerd installs it"
  unit_path   = "/etc/systemd/system/cri-docker"
  is_ours     = { for kind in ["service", "socket"] : kind => strcontains(try(file("${local.unit_path}.${kind}"), ""), local.description) }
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

unit_probe "cri-docker" {
  when = local.present
  mark = local.description
}

locals {
  keeps = local.present && var.adopt == "keep"
  found = unit_probe.cri-docker

  # One that has run the pods has its own defaults for the flags that it lacks, and takes none from kubelet.
  in_use_note = "X-RanPods=yes\n"
  is_in_use   = local.present && !local.is_ours.service && contains(kubelet_probe.node.in_use, "cri-dockerd")
  kept        = !local.keeps ? "" : local.found.drop_in == "" ? "" : "${local.found.drop_in}${local.is_in_use ? local.in_use_note : ""}"
  inherited = !local.present || strcontains(local.kept, local.in_use_note) ? [] : concat(
    formatlist("--pod-infra-container-image=%s", compact([try(coalesce(var.sandbox_image, kubelet_probe.node.inherited.sandbox_image), var.sandbox_image)])),
    kubelet_probe.node.shim_flags,
  )

  # The last of a flag counts, so those that are declared follow those that were found.
  endpoint        = "--container-runtime-endpoint=fd://"
  found_arguments = local.keeps ? local.found.arguments : ""
  declared = [
    for name, value in { pod-infra-container-image = var.sandbox_image, cni-bin-dir = var.cni.bin_dir, cni-conf-dir = var.cni.conf_dir } :
    "--${name}=${value}" if value != null
  ]
  command = join(" ", compact([
    systemd_quote(concat([local.program, local.endpoint, "--streaming-bind-addr=127.0.0.1:0"], local.inherited)),
    local.found_arguments,
    local.kept == "" && local.found_arguments == "" ? "" : systemd_quote(concat([local.endpoint], local.declared)),
    length(var.extra_args) == 0 ? "" : systemd_quote(var.extra_args),
  ]))
  has_last_word = fileexists("${local.unit_path}.service.d/zz-trueup-command.conf")
}

systemd_unit "found" {
  when    = local.keeps || local.is_ours.service && fileexists("${local.unit_path}.service.d/00-found.conf")
  name    = "cri-docker"
  drop_in = "00-found"
  ensure  = local.keeps ? "present" : "absent"
  content = local.kept
  mode    = strcontains(local.kept, "Environment=") ? "0600" : null
  unless  = local.keeps && local.kept == ""
  require = [kubelet_probe.node, archive.release, probe.installed]
}

# Another's drop-in may have a command of its own, so the last word must be ours.
systemd_unit "command" {
  when     = local.present || local.has_last_word
  name     = "cri-docker"
  drop_in  = "zz-trueup-command"
  ensure   = var.ensure
  sections = !local.present ? null : { Unit = { Description = local.description }, Service = { ExecStart = ["", local.command] } }
  unless   = local.present && !local.has_last_word && !local.found.overridden
  require  = [kubelet_probe.node, archive.release, probe.installed]
}

systemd_unit "socket" {
  when    = local.present || local.is_ours.socket
  name    = "cri-docker.socket"
  ensure  = var.ensure
  require = [kubelet_probe.node, archive.release, probe.installed]
  sections = {
    Unit    = { Description = "The socket of ${local.description}", PartOf = "cri-docker.service" }
    Socket  = { ListenStream = var.socket, SocketMode = "0660", SocketUser = "root", SocketGroup = "docker" }
    Install = { WantedBy = "sockets.target" }
  }
}

systemd_unit "service" {
  when    = local.present || local.is_ours.service
  name    = "cri-docker"
  ensure  = var.ensure
  require = [kubelet_probe.node, archive.release, probe.installed, systemd_unit.found]
  sections = !local.present ? null : {
    Unit = {
      Description = local.description
      Requires    = "cri-docker.socket"
      Wants       = "docker.service"
      After       = "docker.service cri-docker.socket"
      Before      = "kubelet.service"
    }
    Service = {
      Type       = "notify"
      ExecStart  = local.command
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
  rollback = anytrue([for dir in ["/etc", "/usr/lib", "/lib"] : fileexists("${dir}/systemd/system/cri-docker.service")])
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
