test "holds the packages of the release's repository" {
  values = { version = "v1.34.3" }

  assert { condition = apt_repository.kubernetes.url == "https://pkgs.k8s.io/core:/stable:/v1.34/deb/" }
  assert { condition = package.program["kubelet"].version == "1.34.3" }
  assert { condition = package.program["kubelet"].hold && package.kubeadm.hold }
}

test "excludes the packages on Rocky" {
  values = { version = "1.34.3" }
  facts  = { os = { id = "rocky" } }

  assert { condition = !apt_repository.kubernetes.when }
  assert { condition = rpm_repository.kubernetes.options.exclude == "kubelet kubeadm kubectl" }
  assert { condition = package.kubeadm.hold == null && package.kubeadm.disable_excludes == "kubernetes" }
}

test "downloads the binaries for the architecture" {
  values = { version = "1.34.3", install = "binary" }
  facts  = { arch = "arm64" }

  assert { condition = download.program["kubelet"].url == "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet" }
  assert { condition = systemd_unit.kubelet.ensure == "present" }
  assert { condition = contains(service.kubelet.watch, "download.program[\"kubelet\"]") }
}

test "upgrades the node between kubeadm and kubelet" {
  values = { version = "1.34.3" }

  assert { condition = contains(kubeadm_upgrade.node.require, "package.kubeadm") }
  assert { condition = contains(package.program["kubelet"].require, "kubeadm_upgrade.node") }
  assert { condition = contains(service.kubelet.watch, "package.program[\"kubelet\"]") }
}

test "turns swap off, now and at boot" {
  values = { version = "1.34.3", swap = "off" }

  assert { condition = command.swapoff.when }
  assert { condition = symlink.swap-target.ensure == "present" }
}

test "keeps swap, and restarts for its config" {
  values = { version = "1.34.3", swap = "keep", config = { maxPods = 50 } }

  assert { condition = !command.swapoff.when }
  assert { condition = yamldecode(file.config.content).failSwapOn == false }
  assert { condition = yamldecode(file.config.content).maxPods == 50 }
  assert { condition = contains(service.kubelet.watch, "file.config") }
}

test "refuses a config before 1.28" {
  values       = { version = "1.27.9", config = { maxPods = 50 } }
  expect_error = "It needs kubelet 1.28"
}

test "refuses packages on Alpine" {
  values       = { version = "1.34.3" }
  facts        = { os = { id = "alpine" } }
  expect_error = "no packages for alpine"
}
