test "runs standalone, after Docker" {
  assert { condition = service.dockershim.ensure == "running" }
  assert { condition = contains(service.dockershim.require, "service.docker") }
  assert { condition = output.endpoint == "unix:///var/run/dockershim.sock" }
}

test "takes kubelet's driver and pause image" {
  values  = { extra_args = ["--v=2"] }
  outputs = { "kubelet_probe.node" = { cgroup_driver = "cgroupfs", inherited = { sandbox_image = "pause:3.2" }, shim_flags = [] } }

  assert { condition = startswith(systemd_unit.dockershim.sections.Service.ExecStart, "/usr/bin/kubelet --experimental-dockershim ") }
  assert { condition = endswith(systemd_unit.dockershim.sections.Service.ExecStart, "--port=11250 --cgroup-driver=cgroupfs --pod-infra-container-image=pause:3.2 --v=2") }
}

test "restarts for a new download" {
  values = { download = { url = "https://example.com/kubelet", checksum = "https://example.com/SHA256SUMS" } }

  assert { condition = download.program.path == "/usr/local/bin/dockershim" }
  assert { condition = probe.installed.env.PROGRAM == download.program.path }
  assert { condition = contains(service.dockershim.watch, "download.program") }
}

test "has no service of its own when built in" {
  values = { standalone = false }

  assert { condition = service.dockershim.ensure == "stopped" && service.docker.when }
  assert { condition = output.endpoint == null }
}

test "removes only its own program when absent, and leaves Docker" {
  values = { ensure = "absent" }

  assert { condition = download.former.ensure == "absent" && download.former.only_own }
  assert { condition = !service.docker.when }
}

test "refuses a URL for the socket" {
  values       = { socket = "unix:///run/shim.sock" }
  expect_error = "without unix://"
}
