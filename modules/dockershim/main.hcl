locals {
  present    = var.ensure == "present"
  standalone = local.present && var.standalone
  downloaded = "/usr/local/bin/dockershim"
  program    = var.download == null ? var.program : local.downloaded

  description = "dockershim, as builtin/dockershim installs it"
  is_ours     = strcontains(try(file("/etc/systemd/system/dockershim.service"), ""), local.description)
}

download "program" {
  when     = local.standalone && var.download != null
  path     = local.downloaded
  url      = var.download.url
  checksum = var.download.checksum
  mode     = "0755"
  makedirs = true
}

kubelet_probe "node" {
  when            = local.present
  runtime         = "dockershim"
  socket          = local.standalone ? var.socket : null
  runtime_program = local.standalone ? local.program : null
  cgroup_driver   = var.cgroup_driver
  cni_bin_dir     = var.cni.bin_dir
  cni_conf_dir    = var.cni.conf_dir
  unit            = var.kubelet.unit
  flags_file      = var.kubelet.flags_file
  manage          = false
  require         = [download.program]
}

probe "installed" {
  when    = local.standalone
  run     = "test -x \"$PROGRAM\" || { echo \"there is no $PROGRAM; give the dockershim a program, or a download\"; exit 1; }"
  env     = { PROGRAM = local.program }
  require = [kubelet_probe.node]
}

service "docker" {
  when    = local.present
  require = [kubelet_probe.node]
}

systemd_unit "dockershim" {
  when    = local.standalone || local.is_ours
  ensure  = local.standalone ? "present" : "absent"
  require = [kubelet_probe.node, probe.installed]
  sections = !local.standalone ? null : {
    Unit = {
      Description = local.description
      Wants       = "docker.service"
      After       = "docker.service"
      Before      = "kubelet.service"
    }
    Service = {
      ExecStart = systemd_quote(concat(
        [
          local.program, "--experimental-dockershim", "--container-runtime-endpoint=unix://${var.socket}",
          "--port=${var.stream_port}", "--cgroup-driver=${kubelet_probe.node.cgroup_driver}",
        ],
        formatlist("--pod-infra-container-image=%s", compact([try(coalesce(var.sandbox_image, kubelet_probe.node.inherited.sandbox_image), var.sandbox_image)])),
        kubelet_probe.node.shim_flags,
        var.extra_args,
      ))
      Restart    = "always"
      RestartSec = 5
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

service "dockershim" {
  ensure  = local.standalone ? "running" : "stopped"
  enabled = local.standalone
  require = [kubelet_probe.node, service.docker]
  watch   = [download.program]
  health  = local.standalone ? { cri = var.socket, timeout = "2m" } : null

  # The first time, there is no unit to go back to.
  rollback = fileexists("/etc/systemd/system/dockershim.service")
}

download "former" {
  when     = !local.standalone
  ensure   = "absent"
  path     = local.downloaded
  only_own = true
  require  = [service.dockershim]
}

output "endpoint" {
  description = "Its socket, as kubelet and crictl take it. Null for the built-in one, for which kubelet is given none."
  value       = local.standalone ? "unix://${var.socket}" : null
}
