locals {
  endpoint = "unix://${var.address}"
}

service "containerd" {
  require  = [package.runc, download.runc, file.runsc]
  watch    = [local.daemon, file.config]
  health   = { cri = var.address, timeout = "2m" }
  rollback = true
}

output "endpoint" {
  description = "Its socket, as kubelet and crictl take it."
  value       = local.endpoint
}

output "version" {
  description = "The installed release, such as \"1.7.24\"."
  value       = local.installed
}

output "cgroup_driver" {
  description = "The driver that kubelet must have too. With a config_override, it is the one that this gives runc."
  value = var.config_override == null ? var.cgroup_driver : anytrue([
    for plugin in values(try(tomldecode(var.config_override).plugins, {})) : try(plugin.containerd.runtimes.runc.options.SystemdCgroup, false)
  ]) ? "systemd" : "cgroupfs"
}
