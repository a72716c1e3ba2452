test "installs the package, and reports its version" {
  outputs = {
    "containerd_probe.found" = { socket = "/run/c.sock" }
    "probe.version"          = { stdout = "containerd github.com/containerd/containerd 1.6.20~ds1 abc" }
  }

  assert { condition = package.containerd.when }
  assert { condition = length(archive.release) == 0 }
  assert { condition = output.version == "1.6.20" }
  assert { condition = file_setting.crictl.set.runtime-endpoint == "unix:///run/c.sock" }
}

test "finds the CNI plugins where Rocky keeps them" {
  values  = { package = "containerd" }
  facts   = { os = { id = "rocky" } }
  outputs = { "containerd_probe.found" = { package = "containerd" } }

  assert { condition = strcontains(containerd_config.main.defaults, "/usr/libexec/cni") }
}

test "takes upstream's release for the architecture" {
  values = { install = "archive", version = "v2.1.4" }
  facts  = { arch = "arm64" }

  assert { condition = !package.containerd.when }
  assert { condition = endswith(archive.release["containerd"].url, "/v2.1.4/containerd-2.1.4-linux-arm64.tar.gz") }
  assert { condition = endswith(download.runc.url, "/runc.arm64") }
  assert { condition = contains(service.containerd.watch, "archive.release[\"containerd\"]") }
}

test "restarts for its config and proxy, not for a mirror" {
  values = { proxy = { http = "http://proxy:3128" }, registry_mirrors = { "docker.io" = ["https://mirror"] } }

  assert { condition = contains(service.containerd.watch, "containerd_config.main") }
  assert { condition = contains(service.containerd.watch, "file.proxy") }
  assert { condition = !contains(service.containerd.watch, "containerd_registries.all") }
  assert { condition = service.containerd.rollback }
}

test "hides a proxy's password" {
  values = { proxy = { https = "http://me:a$b@proxy" } }

  assert { condition = file.proxy.mode == "0600" && file.proxy.sensitive }
  assert { condition = file.proxy.content == "HTTPS_PROXY=\"http://me:a\\$b@proxy\"\n" }
}

test "refuses an archive with no version" {
  values       = { install = "archive" }
  expect_error = "give version for an upstream release"
}

test "refuses a setting that an override would lose" {
  values       = { config_override = "version = 2", root = "/data" }
  expect_error = "root would be lost"
}

test "refuses a default runtime that is not declared" {
  values       = { default_runtime = "kata" }
  expect_error = "one of runtimes"
}
