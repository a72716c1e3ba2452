test "comes from apt, with systrap" {
  assert { condition = apt_repository.gvisor.suites == "release" && package.runsc.ensure == "present" }
  assert { condition = output.runtime.runsc_config.platform == "systrap" }
  assert { condition = yamldecode(output.runtime_class).scheduling.nodeSelector == output.node_labels }
}

test "pins a release, and passes flags on" {
  values = { version = "20260817.0", platform = "kvm", runsc_config = { network = "host" } }

  assert { condition = apt_repository.gvisor.suites == "20260817" && package.runsc.version == "*20260817.0*" }
  assert { condition = output.runtime.runsc_config.network == "host" }
  assert { condition = probe.kvm.when && probe.flags.when }
}

test "takes the tarball on Rocky for arm64" {
  values = { install = "archive" }
  facts  = { os = { id = "rocky" }, arch = "arm64" }

  assert { condition = endswith(archive.release.url, "/latest/aarch64/gvisor.tar.bz2") }
  assert { condition = !apt_repository.gvisor.when }
}

test "takes loose files for an older release" {
  values = { install = "archive", version = "20250106" }

  assert { condition = endswith(download.program["runsc"].url, "/20250106/x86_64/runsc") }
  assert { condition = !archive.release.when }
}

test "refuses an old kernel" {
  facts        = { "kernel.release" = "5.4.0-200-generic" }
  expect_error = "needs Linux 5.6 or later"
}

test "removes both kinds of install when absent" {
  values = { ensure = "absent" }

  assert { condition = package.runsc.ensure == "purged" && archive.release.ensure == "absent" }
  assert { condition = output.runtime == null && length(output.node_labels) == 0 }
}

test "refuses apt on Rocky" {
  facts        = { os = { id = "rocky" } }
  expect_error = "needs Debian or its kin"
}

test "refuses other architectures" {
  facts        = { arch = "riscv64" }
  expect_error = "this is riscv64"
}
