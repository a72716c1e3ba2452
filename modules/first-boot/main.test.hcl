test "takes cloud-init's place" {
  assert { condition = keys(symlink.enabled) == ["final", "local", "network"] }
  assert { condition = file.generator.ensure == "present" && file.generator.mode == "0755" }
  assert { condition = endswith(symlink.cloud-init["cloud-init"].target, "/bin/trueup") }
  assert { condition = package.fdisk.when }
}

test "runs the network stage before logins" {
  assert { condition = strcontains(systemd_unit.stage["network"].sections.Unit.Before, " ssh.service sshd.service ") }
  assert { condition = strcontains(systemd_unit.stage["network"].sections.Unit.After, "trueup-boot-local.service") }
}

test "takes a program and a timeout" {
  values = { program = "/opt/trueup", final_timeout = "2h" }

  assert { condition = systemd_unit.stage["final"].sections.Service.ExecStart == "/opt/trueup boot run --stage final" }
  assert { condition = systemd_unit.stage["final"].sections.Service.TimeoutStartSec == "2h" }
  assert { condition = !file.program.when }
}

test "does without the links and fdisk" {
  values = { answer_as_cloud_init = false, install_fdisk = false }

  assert { condition = length(symlink.cloud-init) == 0 }
  assert { condition = !package.fdisk.when }
}

test "needs no fdisk package on Rocky" {
  facts = { os = { id = "rocky" } }

  assert { condition = !package.fdisk.when }
}

test "gives way to cloud-init when absent" {
  values = { ensure = "absent" }

  assert { condition = file.generator.ensure == "absent" }
  assert { condition = alltrue([for unit in systemd_unit.stage : unit.ensure == "absent"]) }
  assert { condition = symlink.enabled["local"].ensure == "absent" }
}

test "refuses a timeout of zero" {
  values       = { final_timeout = "0s" }
  expect_error = "above zero"
}
