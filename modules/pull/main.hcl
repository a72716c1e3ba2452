locals {
  present = var.ensure == "present"
  copy    = "/usr/local/bin/trueup"
  program = coalesce(var.program, fileexists("/usr/bin/trueup") ? "/usr/bin/trueup" : local.copy)
  is_git = can(regex("^git::", var.url)) || var.archive_checksum == null && !can(
    regex("[?&]checksum=|\\.(zip|tar|tgz|tbz2|txz|tar\\.(gz|bz2|xz|zst))($|//|\\?)", var.url)
  )

  environment_file = "/etc/trueup/pull.env"
  signers_file     = "/etc/trueup/pull.signers"
  signed           = local.present && var.signed_by != null
  signers          = local.signed ? join("", [for key in var.signed_by : "${trimspace(key)}\n"]) : ""

  flags = {
    checksum     = var.archive_checksum
    signed-by    = local.signed ? local.signers_file : null
    inventory    = var.inventory
    host         = var.host
    metrics-file = var.metrics_file
    timeout      = var.run_timeout
    interval     = var.watch ? var.interval : null
    splay        = var.watch ? var.splay : null
  }
  # A flag in extra_args takes the place of the module's own, except that signers add up.
  overridden = [for arg in var.extra_args : split("=", arg)[0]]

  # Unless it is told of an inventory, a pull goes on with that of the run which has set it up.
  names_inventory = var.inventory != null || contains(local.overridden, "--inventory")
  unit_environment = compact([
    "HOME=/root",
    fact.inventory_name == null ? "" : systemd_quote(["TRUEUP_INVENTORY_NAME=${fact.inventory_name}"]),
    local.names_inventory ? "TRUEUP_PULL_INVENTORY=" : fact.pull_inventory == null ? "" : systemd_quote(["TRUEUP_PULL_INVENTORY=${fact.pull_inventory}"]),
  ])

  watch = concat(
    ["watch"],
    var.plan_only ? ["--plan"] : [],
    [for kind in ["service", "timer"] : "--exit-on-change=/etc/systemd/system/trueup-pull.${kind}"],
    ["--exit-on-change=${local.environment_file}"],
  )
  command = concat(
    [local.program],
    var.watch ? local.watch : [var.plan_only ? "plan" : "apply"],
    [for name, value in local.flags : "--${name}=${value}" if value != null && value != "" && (name == "signed-by" || !contains(local.overridden, "--${name}"))],
    var.extra_args,
    ["--", coalesce(var.url, ".")],
  )
}

package "git" {
  when = local.present && local.is_git
}

package "ca-certificates" {
  when = local.present && can(regex("https://", var.url))
}

# git checks signatures with these.
package "gpg" {
  when = strcontains(local.signers, "BEGIN PGP")
  name = lookup({ debian = "gpg", redhat = "gnupg2", suse = "gpg2" }, fact.os.family, "gnupg")
}

package "ssh-keygen" {
  when = can(regex("(ssh|ecdsa|sk)-\\S+\\s+AAAA", local.signers))
  name = lookup({ debian = "openssh-client", suse = "openssh-clients" }, fact.os.family, "openssh")
}

file "signers" {
  ensure   = local.signed ? "present" : "absent"
  path     = local.signers_file
  content  = local.signers
  mode     = "0644"
  makedirs = true
}

# After a push, the machine has no trueup of its own.
file "program" {
  when     = local.present && var.program == null && local.program == local.copy
  path     = local.copy
  source   = "/proc/self/exe"
  mode     = "0755"
  makedirs = true
  keep     = true
}

file "environment" {
  ensure   = local.present && nonsensitive(length(var.environment)) > 0 ? "present" : "absent"
  path     = local.environment_file
  content  = join("", [for name, value in var.environment : "${name}=\"${replace(value, "/([\"\\\\$`])/", "\\$${1}")}\"\n"])
  mode     = "0600"
  makedirs = true
}

# No service block declares it, so a run that changes this unit is not restarted under itself. A watch
# ends by itself after such a run, and the timer starts it anew.
systemd_unit "service" {
  name    = "trueup-pull"
  ensure  = var.ensure
  require = [package.git, package.ca-certificates, package.gpg, package.ssh-keygen, file.program, file.environment, file.signers]
  sections = {
    Unit = {
      Description = "Bring this machine to its declared state"
      Wants       = "network-online.target"
      After       = "network-online.target"
    }
    Service = merge(var.watch ? { ExecReload = "/bin/sh -c 'kill -HUP $MAINPID'" } : {}, {
      Type            = var.watch ? "exec" : "oneshot"
      Environment     = local.unit_environment
      EnvironmentFile = "-${local.environment_file}"
      ExecStart       = systemd_quote(local.command)

      # A stop goes to trueup alone, which lets a package manager finish first.
      KillMode       = "process"
      TimeoutStopSec = "15min"
    })
  }
}

systemd_unit "timer" {
  name   = "trueup-pull.timer"
  ensure = var.ensure
  sections = {
    Unit = { Description = var.watch ? "Keep trueup watch running" : "Run trueup every ${var.interval}" }
    Timer = {
      OnActiveSec        = "1s"
      OnUnitInactiveSec  = var.watch ? "5s" : var.interval
      RandomizedDelaySec = var.watch ? "0s" : var.splay
      AccuracySec        = "1s"
    }
    Install = { WantedBy = "timers.target" }
  }
}

service "timer" {
  name    = "trueup-pull.timer"
  ensure  = local.present ? "running" : "stopped"
  enabled = local.present
}
