locals {
  runtime = [module.containerd, service.docker, module.dockershim, module.cri_dockerd]
}

# A proxy that turned to the new runtime under a running kubelet would have it start every pod twice,
# so its unit is left to the switch.
module "criproxy" {
  source         = "builtin/criproxy"
  when           = local.proxied
  start          = !var.kubelet.manage
  primary        = var.runtime
  primary_socket = local.socket
  runtimes       = var.criproxy.runtimes
  download       = var.criproxy.download
  version        = var.criproxy.version
  program        = var.criproxy.program
  socket         = var.criproxy.socket
  stream_url     = var.criproxy.stream_url
  stream_port    = var.dockershim.stream_port
  verbosity      = var.criproxy.verbosity
  require        = [kubelet_probe.node, var.kubelet.manage ? [] : local.runtime]
}

kubelet_runtime "node" {
  when           = var.kubelet.manage
  runtime        = var.runtime
  socket         = local.socket
  criproxy       = local.proxied ? merge(local.proxy, { unit = module.criproxy.unit }) : null
  cgroup_driver  = kubelet_probe.node.cgroup_driver
  sandbox_image  = var.sandbox_image
  cni_bin_dir    = var.cni.bin_dir
  cni_conf_dir   = var.cni.conf_dir
  node_labels    = local.labels
  remove_labels  = local.unlabels
  runtime_class  = local.runtime_class
  node_name      = var.node_name
  extra_args     = var.kubelet.extra_args
  image_endpoint = var.kubelet.image_endpoint
  flags_file     = var.kubelet.flags_file
  unit           = var.kubelet.unit
  drain          = var.drain
  uncordon       = var.uncordon
  patience       = var.patience
  kubeconfig     = var.kubeconfig
  require        = [local.runtime, kernel_module.node, sysctl.node]
}

service "criproxy" {
  when    = local.proxied && var.kubelet.manage
  require = [kubelet_runtime.node]
  watch   = [module.criproxy]
  health  = { cri = var.criproxy.socket, timeout = "2m" }
}

# After a switch that has gone back, crictl must still show the pods.
file_setting "crictl" {
  when    = var.kubelet.manage && local.containerd.point_crictl != false
  path    = "/etc/crictl.yaml"
  set     = { runtime-endpoint = "unix://${coalesce(local.socket, "/var/run/dockershim.sock")}" }
  create  = true
  require = [kubelet_probe.node, kubelet_runtime.node]
}
