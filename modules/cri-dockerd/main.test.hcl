test "runs the installed program behind its socket" {
  assert { condition = probe.installed.when && !archive.release.when }
  assert { condition = systemd_unit.socket.sections.Socket.ListenStream == "/run/cri-dockerd.sock" }
  assert { condition = service.cri-docker.health.cri == "/run/cri-dockerd.sock" }
  assert { condition = output.endpoint == "unix:///run/cri-dockerd.sock" }
}

test "downloads for the architecture, and restarts for a new release" {
  values = { version = "v0.3.21", download = { checksum = "https://example.com/SHA256SUMS" } }
  facts  = { arch = "arm64" }

  assert { condition = endswith(archive.release.url, "/v0.3.21/cri-dockerd-0.3.21.arm64.tgz") }
  assert { condition = contains(service.cri-docker.watch, "archive.release") }
}

test "puts declared flags after those that it found" {
  values = { cni = { bin_dir = "/new" }, extra_args = ["--log-level=debug"] }
  outputs = {
    "kubelet_probe.node"    = { in_use = [], inherited = {}, shim_flags = [] }
    "unit_probe.cri-docker" = { arguments = "--cni-bin-dir=/old", drop_in = "" }
  }

  assert { condition = can(regex("--cni-bin-dir=/old .*--cni-bin-dir=/new --log-level=debug$", local.command)) }
}

test "stops its socket too when absent, and leaves Docker" {
  values = { ensure = "absent" }

  assert { condition = service.cri-docker.ensure == "stopped" && service.socket.ensure == "stopped" }
  assert { condition = archive.former.ensure == "absent" }
  assert { condition = !service.docker.when }
  assert { condition = output.endpoint == null }
}

test "refuses a version with no download" {
  values       = { version = "0.3.21" }
  expect_error = "ignored without download"
}

test "refuses a download with no version or url" {
  values       = { download = { checksum = "https://example.com/SHA256SUMS" } }
  expect_error = "It needs a url"
}
