locals {
  endpoint = "unix://${local.socket}"
}

service "containerd" {
  require  = [package.runc, download.runc, file.runsc, containerd_registries.all]
  watch    = [local.daemon, containerd_preflight.next, containerd_preflight.packaged, containerd_config.main, file.proxy]
  health   = { cri = local.socket, containerd = true, timeout = "2m" }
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
  value       = local.cgroup_driver
}
