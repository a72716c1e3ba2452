test "stands before a dockershim at this node's address" {
  assert { condition = strcontains(systemd_unit.criproxy.content, "-connect /var/run/dockershim.sock -streamUrl http://192.0.2.10:11250\n") }
  assert { condition = output.endpoint == "unix:///run/criproxy.sock" }
}

test "connects to the primary runtime first" {
  values = { primary = "containerd", runtimes = { "virtlet.cloud" = "unix:///run/virtlet.sock" } }

  assert { condition = strcontains(output.unit, "-connect /run/containerd/containerd.sock,virtlet.cloud:/run/virtlet.sock ") }
  assert { condition = strcontains(output.unit, "After=containerd.service\n") }
}

test "restarts for a new download" {
  values = { download = { checksum = "https://example.com/SHA256SUMS" } }

  assert { condition = endswith(download.program.url, "/v0.14.0/criproxy") }
  assert { condition = contains(service.criproxy.watch, "download.program") }
}

test "leaves the start to its caller" {
  values = { start = false }

  assert { condition = !systemd_unit.criproxy.when && !service.criproxy.when }
}

test "stops when absent" {
  values = { ensure = "absent" }

  assert { condition = service.criproxy.ensure == "stopped" && !service.criproxy.enabled }
  assert { condition = download.former.only_own }
  assert { condition = output.endpoint == null }
}

test "refuses upstream's download on arm64" {
  values       = { download = { checksum = "https://example.com/SHA256SUMS" } }
  facts        = { arch = "arm64" }
  expect_error = "on arm64 it needs a url"
}

test "refuses a comma in an id" {
  values       = { runtimes = { "a,b" = "/run/a.sock" } }
  expect_error = "An id has letters"
}
