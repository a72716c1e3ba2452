test "moves kubelet to containerd, with kubelet's driver" {
  outputs = {
    "containerd_probe.node" = { socket = "/run/c.sock" }
    "kubelet_probe.node"    = { cgroup_driver = "cgroupfs" }
  }

  assert { condition = output.endpoint == "unix:///run/c.sock" }
  assert { condition = kubelet_runtime.node.cgroup_driver == "cgroupfs" }
  assert { condition = sysctl.node["net.ipv4.ip_forward"].value == "1" }
  assert { condition = !package.old_docker.when }
}

test "removes Docker only after the switch" {
  values = { docker = { unused = "remove" } }
  facts  = { os = { id = "rocky" } }

  assert { condition = package.old_docker.ensure == "absent" && contains(package.old_docker.names, "moby-engine") }
  assert { condition = contains(service.old_docker["docker.service"].require, "kubelet_runtime.node") }
}

test "runs on cri-dockerd" {
  values = { runtime = "cri-dockerd" }

  assert { condition = output.endpoint == "unix:///run/cri-dockerd.sock" }
  assert { condition = module.cri_dockerd.service.cri-docker.ensure == "running" }
}

test "makes the dockershim standalone behind criproxy" {
  values = { runtime = "dockershim", criproxy = { enabled = true } }

  assert { condition = output.endpoint == "unix:///run/criproxy.sock" }
  assert { condition = module.dockershim.service.dockershim.ensure == "running" }
  assert { condition = contains(service.criproxy.require, "kubelet_runtime.node") }
}

test "gives gVisor a handler and a label" {
  values = { gvisor = { enabled = true } }

  assert { condition = contains(module.containerd.containerd_config.main.handlers, "runsc") }
  assert { condition = kubelet_runtime.node.node_labels["gvisor.dev/runtime"] == "runsc" }
}

test "refuses gVisor on a control plane" {
  values       = { role = "control-plane", gvisor = { enabled = true } }
  expect_error = "do not belong on a control plane"
}

test "refuses two cgroup drivers" {
  values       = { cgroup_driver = "systemd", containerd = { cgroup_driver = "cgroupfs" } }
  expect_error = "must have the same"
}

test "refuses a misspelt input of containerd" {
  values       = { containerd = { verison = "2.1.4" } }
  expect_error = "has no verison"
}
