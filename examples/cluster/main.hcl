# From a bare Debian machine to a node of a cluster. Apply it on the control plane first, and then on each worker.

locals {
  is_worker = var.role == "worker"
  pause     = "${var.registry.host}/pause:3.10.1"
  mirrored = {
    for name in ["containerd.tar", "runc"] : name => var.mirror == null ? {} : {
      (fact.arch) = { url = "${var.mirror}/containerd/${name}", checksum = "${var.mirror}/containerd/SHA256SUMS" }
    }
  }
}

module "kubelet" {
  source   = "builtin/kubelet"
  version  = var.version
  install  = "binary"
  base_url = var.mirror == null ? null : "${var.mirror}/kubernetes"
  config   = { maxPods = 64 }
}

package "containernetworking-plugins" {}

module "node" {
  source        = "builtin/kubernetes-node"
  role          = var.role
  sandbox_image = local.pause
  cni           = { bin_dir = "/usr/lib/cni" }
  gvisor        = { enabled = local.is_worker, install = "archive", base_url = var.mirror == null ? null : "${var.mirror}/gvisor" }

  # gVisor's shim needs a newer containerd than Debian's package.
  containerd = {
    install    = "archive"
    version    = "2.4.2"
    archive    = local.mirrored["containerd.tar"]
    runc       = { archive = local.mirrored.runc }
    registries = { (var.registry.host) = { username = var.registry.username, password = var.registry.password, ca = var.registry.ca } }
  }
}

container_image "pause" {
  name   = local.pause
  pinned = true
}

# A node is Ready once it has a network for pods. This one reaches no other node's pods; a real cluster deploys a CNI plugin in its place.
file "/etc/cni/net.d/10-pods.conflist" {
  makedirs = true
  content = jsonencode({
    cniVersion = "0.4.0"
    name       = "pods"
    plugins    = [{ type = "ptp", ipam = { type = "host-local", subnet = var.pod_subnet, routes = [{ dst = "0.0.0.0/0" }] } }]
  })
}

kubeadm_join "cluster" {
  when         = local.is_worker
  server       = var.server
  token        = var.token
  ca_cert_hash = var.ca_cert_hash
  config       = var.kubeadm
  require      = [module.node, container_image.pause]
}

kubeadm_init "cluster" {
  when    = !local.is_worker
  token   = var.token
  config  = deepmerge({ controlPlaneEndpoint = var.server, imageRepository = var.registry.host }, var.kubeadm)
  require = [module.node, container_image.pause]
}

command "runtime-class" {
  when    = !local.is_worker
  run     = ["kubectl", "apply", "-f", "gvisor.yaml"]
  unless  = ["kubectl", "get", "runtimeclass", "gvisor"]
  env     = { KUBECONFIG = "/etc/kubernetes/admin.conf" }
  live    = true
  require = [kubeadm_init.cluster]
}

output "ca_cert_hash" {
  value = kubeadm_init.cluster.ca_cert_hash
}
