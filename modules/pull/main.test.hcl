test "applies a git repository every half hour" {
  values = { url = "https://example.com/states.git" }

  assert { condition = package.git.when }
  assert { condition = endswith(systemd_unit.service.sections.Service.ExecStart, "trueup apply --timeout=1h -- https://example.com/states.git") }
  assert { condition = systemd_unit.timer.sections.Timer.OnUnitInactiveSec == "30m" }
  assert { condition = service.timer.ensure == "running" && service.timer.enabled }
}

test "only plans, with the given program" {
  values = { url = "https://example.com/states.git", plan_only = true, program = "/opt/trueup", host = "web1" }

  assert { condition = startswith(systemd_unit.service.sections.Service.ExecStart, "/opt/trueup plan --host=web1 ") }
  assert { condition = !file.program.when }
}

test "watches, and is started again when it ends" {
  values = { url = "https://example.com/states.git", watch = true, plan_only = true, interval = "10m" }

  assert { condition = strcontains(systemd_unit.service.sections.Service.ExecStart, "trueup watch --plan --exit-on-change=/etc/systemd/system/trueup-pull.service ") }
  assert { condition = strcontains(systemd_unit.service.sections.Service.ExecStart, " --interval=10m --splay=5m ") }
  assert { condition = systemd_unit.service.sections.Service.Type == "exec" }
  assert { condition = systemd_unit.timer.sections.Timer.OnUnitInactiveSec == "5s" }
}

test "needs no git for an archive" {
  values = { url = "https://example.com/states.tgz", archive_checksum = "https://example.com/SHA256SUMS" }

  assert { condition = !package.git.when }
  assert { condition = strcontains(systemd_unit.service.sections.Service.ExecStart, "--checksum=https://example.com/SHA256SUMS") }
}

test "keeps the environment for root alone" {
  values = { url = "https://example.com/states.git", environment = { TOKEN = "a$b" } }

  assert { condition = file.environment.mode == "0600" }
  assert { condition = file.environment.content == "TOKEN=\"a\\$b\"\n" }
}

test "needs no url when absent" {
  values = { ensure = "absent" }

  assert { condition = service.timer.ensure == "stopped" }
  assert { condition = systemd_unit.service.ensure == "absent" && systemd_unit.timer.ensure == "absent" }
}

test "refuses a password in the url" {
  values       = { url = "https://me:secret@example.com/states.git" }
  expect_error = "cannot hold a secret"
}

test "refuses an archive with no checksum" {
  values       = { url = "https://example.com/states.tgz" }
  expect_error = "an archive, which needs one"
}

test "refuses an interval of zero" {
  values       = { url = "https://example.com/states.git", interval = "0m" }
  expect_error = "above zero"
}

test "refuses a token in the place of a user" {
  values       = { url = "https://ghp_abcdef@example.com/site.git" }
  expect_error = "cannot hold a secret"
}

test "demands signatures" {
  values = { url = "https://example.com/states.git", signed_by = ["ssh-ed25519 AAAAC3 alice\n", "bob ssh-rsa AAAAB3"] }

  assert { condition = strcontains(systemd_unit.service.sections.Service.ExecStart, " --signed-by=/etc/trueup/pull.signers ") }
  assert { condition = file.signers.content == "ssh-ed25519 AAAAC3 alice\nbob ssh-rsa AAAAB3\n" }
  assert { condition = package.ssh-keygen.when && !package.gpg.when }
}

test "refuses signers for an archive" {
  values       = { url = "https://example.com/states.tgz", archive_checksum = "https://example.com/SHA256SUMS", signed_by = ["ssh-rsa AAAAB3"] }
  expect_error = "for a git URL"
}

test "refuses an empty list of signers" {
  values       = { url = "https://example.com/states.git", signed_by = [] }
  expect_error = "has no key"
}

test "refuses a path for a signer" {
  values       = { url = "https://example.com/states.git", signed_by = ["keys/alice.pub"] }
  expect_error = "text of a public key"
}

test "goes on with the inventory of the push" {
  values = { url = "https://example.com/states.git" }
  facts  = { pull_inventory = "inventories/prod" }

  assert { condition = contains(systemd_unit.service.sections.Service.Environment, "TRUEUP_PULL_INVENTORY=inventories/prod") }
}

test "lets extra_args replace a flag" {
  values = { url = "https://example.com/states.git", inventory = "a", extra_args = ["--inventory", "b"] }
  facts  = { pull_inventory = "inventories/prod" }

  assert { condition = endswith(systemd_unit.service.sections.Service.ExecStart, " apply --timeout=1h --inventory b -- https://example.com/states.git") }
  assert { condition = contains(systemd_unit.service.sections.Service.Environment, "TRUEUP_PULL_INVENTORY=") }
}
