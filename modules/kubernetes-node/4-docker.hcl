locals {
  # Docker has several packagings that conflict, so one that is there is taken as it is.
  has_docker      = anytrue([for dir in ["/usr/bin", "/usr/sbin", "/usr/local/bin", "/snap/bin"] : fileexists("${dir}/dockerd") || fileexists("${dir}/docker.daemon")])
  installs_docker = !local.on_containerd && !local.has_docker
  docker_packages = var.docker.package != null ? [var.docker.package] : lookup({
    debian = ["docker.io", "docker-ce"]
    redhat = ["docker-ce", "moby-engine"]
  }, fact.os.family, ["docker"])
  shim_kubelet = { unit = var.kubelet.unit, flags_file = var.kubelet.flags_file }
}

# Only now can Docker be given a driver without a restart. These blocks are off once Docker is there, and
# docker.unused says when it goes, so pruning leaves them.
file_setting "docker" {
  when   = local.installs_docker
  path   = "/etc/docker/daemon.json"
  set    = { exec-opts = ["native.cgroupdriver=${kubelet_probe.node.cgroup_driver}"] }
  create = true
  keep   = true
}

package "docker" {
  when    = local.installs_docker
  name    = local.docker_packages[0]
  require = [file_setting.docker]
  keep    = true
}

service "docker" {
  when    = !local.on_containerd
  require = [kubelet_probe.node, package.docker]
  keep    = true
}

module "dockershim" {
  source        = "builtin/dockershim"
  when          = local.standalone
  program       = var.dockershim.program
  download      = var.dockershim.download
  socket        = var.dockershim.socket
  stream_port   = var.dockershim.stream_port
  extra_args    = var.dockershim.extra_args
  cgroup_driver = kubelet_probe.node.cgroup_driver
  sandbox_image = var.sandbox_image
  cni           = var.cni
  kubelet       = local.shim_kubelet
  require       = [kubelet_probe.node, package.docker]
}

module "cri_dockerd" {
  source        = "builtin/cri-dockerd"
  when          = var.runtime == "cri-dockerd"
  download      = var.cri_dockerd.download
  version       = var.cri_dockerd.version
  program       = var.cri_dockerd.program
  adopt         = var.cri_dockerd.adopt
  socket        = var.cri_dockerd.socket
  extra_args    = var.cri_dockerd.extra_args
  cgroup_driver = kubelet_probe.node.cgroup_driver
  sandbox_image = var.sandbox_image
  cni           = var.cni
  kubelet       = local.shim_kubelet
  require       = [kubelet_probe.node, package.docker]
}
