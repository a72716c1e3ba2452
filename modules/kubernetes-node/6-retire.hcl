# What the old runtime needed goes last, since the way back needs it. A kubelet that is not ours to
# switch keeps what it still uses, until an apply after it has been moved.

locals {
  switched = [kubelet_probe.node, local.runtime, kubelet_runtime.node]
  needed   = { for name in keys(local.retires) : name => var.kubelet.manage ? false : contains(kubelet_probe.node.in_use, name) }
}

module "old_criproxy" {
  source  = "builtin/criproxy"
  when    = local.retires.criproxy
  ensure  = "absent"
  unless  = local.needed.criproxy
  require = local.switched
}

module "old_dockershim" {
  source  = "builtin/dockershim"
  when    = local.retires.dockershim
  ensure  = "absent"
  unless  = local.needed.dockershim
  require = local.switched
}

module "old_cri_dockerd" {
  source  = "builtin/cri-dockerd"
  when    = local.retires.cri-dockerd
  ensure  = "absent"
  unless  = local.needed.cri-dockerd
  require = local.switched
}

module "old_gvisor" {
  source  = "builtin/gvisor"
  when    = var.gvisor != null && !local.has_gvisor && fileexists("/etc/containerd/runsc/config.toml")
  ensure  = "absent"
  install = var.gvisor.install
  require = local.switched
}

service "old_docker" {
  when     = local.retires.docker
  for_each = ["docker.socket", "docker.service"]
  name     = each.key
  ensure   = "stopped"
  enabled  = false
  unless   = local.needed.docker
  require  = [local.switched, module.old_dockershim, module.old_cri_dockerd]
}

package "old_docker" {
  when    = local.retires.docker && var.docker.unused == "remove"
  names   = local.docker_packages
  ensure  = "absent"
  unless  = local.needed.docker
  require = [service.old_docker]
}
