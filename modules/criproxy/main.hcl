locals {
  present = var.ensure == "present"
  own     = "/usr/local/bin/criproxy"
  program = var.download != null ? local.own : coalesce(var.program, fileexists(local.own) ? local.own : "/usr/bin/criproxy")

  primary = {
    dockershim  = { unit = "dockershim.service", socket = "/var/run/dockershim.sock" }
    cri-dockerd = { unit = "cri-docker.service", socket = "/run/cri-dockerd.sock" }
    containerd  = { unit = "containerd.service", socket = "/run/containerd/containerd.sock" }
  }[var.primary]
  primary_socket = trimprefix(coalesce(var.primary_socket, local.primary.socket), "unix://")

  # It would take the "unix" of a URL for a runtime's id.
  connect = concat([local.primary_socket], [for id, socket in var.runtimes : "${id}:${trimprefix(socket, "unix://")}"])

  # Only a dockershim answers with URLs that lack a host. But without one to complete them, criproxy wants a default route.
  stream_url = coalesce(var.stream_url, "http://${coalesce(fact.network.ipv4, "127.0.0.1")}:${var.stream_port}")

  command = [
    local.program, "-logtostderr", "-v", tostring(var.verbosity), "-listen", var.socket, "-connect", join(",", local.connect),
    "-streamUrl", local.stream_url,
  ]
  description = "criproxy, as builtin/criproxy installs it"
  is_ours     = strcontains(try(file("/etc/systemd/system/criproxy.service"), ""), local.description)

  # It connects again by itself, so it need not stop with its runtime, and with it the other runtimes' pods' only way to kubelet.
  unit = <<-UNIT
    # Managed by trueup. Changes here are overwritten.

    [Unit]
    Description=${local.description}
    Wants=${local.primary.unit}
    After=${local.primary.unit}
    Before=kubelet.service

    [Service]
    ExecStart=${systemd_quote(local.command)}
    Restart=always
    RestartSec=5

    [Install]
    WantedBy=multi-user.target
  UNIT
}

kubelet_probe "node" {
  when            = local.present && var.start
  runtime         = var.primary
  socket          = local.primary_socket
  runtime_program = var.primary == "dockershim" ? null : var.primary
  criproxy        = { socket = var.socket, version = var.version }
  manage          = false
}

download "program" {
  when     = local.present && var.download != null
  path     = local.own
  url      = coalesce(var.download.url, "https://github.com/Mirantis/criproxy/releases/download/v${trimprefix(var.version, "v")}/criproxy")
  checksum = var.download.checksum
  mode     = "0755"
  makedirs = true
  require  = [kubelet_probe.node]
}

probe "installed" {
  when    = local.present && var.download == null
  run     = "test -x \"$PROGRAM\" || { echo \"there is no $PROGRAM; install its package, or give criproxy download = { checksum = … }\"; exit 1; }"
  env     = { PROGRAM = local.program }
  require = [kubelet_probe.node]
}

systemd_unit "criproxy" {
  when    = local.present ? var.start : local.is_ours
  ensure  = var.ensure
  content = local.present ? local.unit : null
  require = [download.program, probe.installed]
}

service "criproxy" {
  when    = var.start || !local.present
  ensure  = local.present ? "running" : "stopped"
  enabled = local.present
  watch   = [download.program]
  health  = local.present ? { cri = var.socket } : null

  # The first time, there is no unit to go back to.
  rollback = fileexists("/etc/systemd/system/criproxy.service")
}

# criproxy reads nothing here. It is where Virtlet's tooling and the Salt formula look for it.
directory "config" {
  when    = local.present || local.is_ours
  path    = "/etc/criproxy"
  ensure  = var.ensure
  mode    = "0750"
  require = [download.program, probe.installed, service.criproxy]
}

download "former" {
  when     = !local.present
  ensure   = "absent"
  path     = local.own
  only_own = true
  require  = [service.criproxy]
}

output "endpoint" {
  description = "Its socket, as kubelet and crictl take it. Null if it is absent."
  value       = local.present ? "unix://${var.socket}" : null
}

output "unit" {
  description = "The text of criproxy.service."
  value       = local.unit
}
