# All else requires the probe, so a pair that cannot work is refused before anything changes.

locals {
  on_containerd = var.runtime == "containerd"
  proxied       = var.criproxy.enabled
  has_gvisor    = try(var.gvisor.enabled, false)
  standalone = var.runtime == "dockershim" && coalesce(
    var.dockershim.standalone, local.proxied || var.dockershim.program != null || var.dockershim.download != null,
  )

  socket = {
    containerd  = local.on_containerd ? coalesce(local.containerd.address, containerd_probe.node.socket) : null
    cri-dockerd = var.cri_dockerd.socket
    dockershim  = local.standalone ? var.dockershim.socket : null
  }[var.runtime]
  proxy = !local.proxied ? null : { socket = var.criproxy.socket, version = var.criproxy.version, runtimes = var.criproxy.runtimes }

  # What is about to be replaced cannot be asked for its version, and a range such as ">= 1.7" names none.
  version = {
    containerd  = try(regex("^(?:\\d+:)?v?(\\d+\\.\\d+)", local.containerd.version)[0], null)
    cri-dockerd = var.cri_dockerd.version
    dockershim  = null
  }[var.runtime]
  program = {
    containerd  = local.containerd.version == null && local.containerd.install != "archive" ? "containerd" : null
    cri-dockerd = var.cri_dockerd.download == null ? coalesce(var.cri_dockerd.program, "cri-dockerd") : null
    dockershim  = local.standalone && var.dockershim.download == null ? coalesce(var.dockershim.program, "/usr/bin/kubelet") : null
  }[var.runtime]

  overridden_driver = local.on_containerd && local.containerd.config_override != null ? containerd_probe.node.cgroup_driver : null

  gvisor_labels = { "gvisor.dev/runtime" = "runsc" }
  labels        = local.has_gvisor ? local.gvisor_labels : {}
  unlabels      = local.has_gvisor || local.on_containerd && can(local.containerd.runtimes.runsc) ? [] : keys(local.gvisor_labels)
  runtime_class = local.has_gvisor ? { name = "gvisor", handler = "runsc" } : null

  retires = {
    criproxy    = !local.proxied
    dockershim  = !local.standalone
    cri-dockerd = var.runtime != "cri-dockerd"
    docker      = local.on_containerd && var.docker.unused != "keep"
  }
  units = {
    criproxy    = ["criproxy"]
    dockershim  = ["dockershim"]
    cri-dockerd = ["cri-docker", "cri-docker.socket"]
    docker      = ["docker", "docker.socket"]
  }
}

containerd_probe "node" {
  when     = local.on_containerd
  adopt    = local.containerd.adopt
  override = local.containerd.config_override
}

kubelet_probe "node" {
  runtime               = var.runtime
  socket                = local.socket
  criproxy              = local.proxy
  runtime_version       = local.version
  runtime_program       = local.program
  runtime_cgroup_driver = local.overridden_driver
  cgroup_driver         = var.cgroup_driver != null ? var.cgroup_driver : local.on_containerd ? local.containerd.cgroup_driver : null
  sandbox_image         = var.sandbox_image
  cni_bin_dir           = var.cni.bin_dir
  cni_conf_dir          = var.cni.conf_dir
  node_labels           = local.labels
  remove_labels         = local.unlabels
  runtime_class         = local.runtime_class
  node_name             = var.node_name
  extra_args            = var.kubelet.extra_args
  image_endpoint        = var.kubelet.image_endpoint
  flags_file            = var.kubelet.flags_file
  unit                  = var.kubelet.unit
  manage                = var.kubelet.manage
  stops                 = flatten([for name, units in local.units : units if local.retires[name] && var.kubelet.manage])
  restarts              = local.on_containerd ? ["containerd"] : []
}
