# An archive brings no unit. Ours takes the place of any other, and keeps that one's flags and limits.

locals {
  drop_ins   = "/etc/systemd/system/containerd.service.d"
  keeps_unit = (local.from_archive || local.leaves_archive) && var.adopt == "keep"
  arguments  = local.keeps_unit ? unit_probe.containerd.arguments : ""
  command    = trimspace("${local.own_program} ${local.arguments}")

  # On the way back to a package, its unit is given what ours had kept.
  handed_on = local.leaves_archive && local.arguments != "" ? "ExecStart=\nExecStart=/usr/bin/containerd ${local.arguments}\n" : ""
}

unit_probe "containerd" {
  when    = local.from_archive || local.leaves_archive
  mark    = local.description
  require = [containerd_probe.found]
}

systemd_unit "found" {
  when    = local.keeps_unit || fileexists("${local.drop_ins}/00-found.conf") && (local.from_archive || local.leaves_archive)
  name    = "containerd"
  drop_in = "00-found"
  ensure  = local.keeps_unit ? "present" : "absent"
  content = local.keeps_unit ? "${unit_probe.containerd.drop_in}${unit_probe.containerd.overridden ? "" : local.handed_on}" : null
  mode    = local.keeps_unit && strcontains(unit_probe.containerd.drop_in, "Environment=") ? "0600" : null
  unless  = local.keeps_unit && unit_probe.containerd.drop_in == ""
  require = [local.daemon]
}

systemd_unit "containerd" {
  when    = local.from_archive || local.leaves_archive
  ensure  = local.from_archive ? "present" : "absent"
  require = [assert.releases, local.daemon, systemd_unit.found]
  sections = {
    Unit = { Description = local.description, After = "network.target local-fs.target" }
    Service = {
      Type         = "notify"
      ExecStartPre = "-/sbin/modprobe overlay"
      ExecStart    = local.command
      Restart      = "always"
      RestartSec   = 5

      # Containers are not the daemon's: they keep their cgroups, and outlive its restart.
      Delegate = true
      KillMode = "process"

      LimitCORE      = "infinity"
      LimitNPROC     = "infinity"
      TasksMax       = "infinity"
      OOMScoreAdjust = -999
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

# Another's drop-in may start another program, so the last word must be ours.
locals {
  has_last_word = fileexists("${local.drop_ins}/zz-trueup-command.conf")
}

systemd_unit "command" {
  when     = local.from_archive || local.has_last_word
  name     = "containerd"
  drop_in  = "zz-trueup-command"
  ensure   = local.from_archive ? "present" : "absent"
  sections = { Unit = { Description = local.description }, Service = { ExecStart = ["", local.command] } }
  unless   = local.from_archive && !local.has_last_word && !unit_probe.containerd.overridden
  require  = [local.daemon]
}

locals {
  proxy_path = "/etc/containerd/proxy.env"
  has_proxy  = nonsensitive(var.proxy != null)
  proxy = !local.has_proxy ? {} : {
    HTTP_PROXY = var.proxy.http, HTTPS_PROXY = var.proxy.https, NO_PROXY = try(join(",", var.proxy.no_proxy), null)
  }
  has_settings = local.has_proxy || var.open_files != null
}

# systemd shows any user a unit's Environment, and a proxy's URL may have a password.
file "proxy" {
  when      = local.has_proxy || strcontains(try(file("${local.drop_ins}/zz-trueup-settings.conf"), ""), local.proxy_path)
  ensure    = local.has_proxy ? "present" : "absent"
  path      = local.proxy_path
  content   = join("", [for name, value in local.proxy : "${name}=\"${replace(value, "/([\"\\\\$`])/", "\\$${1}")}\"\n" if value != null])
  mode      = "0600"
  makedirs  = true
  sensitive = nonsensitive(anytrue([for value in values(local.proxy) : can(regex("@", value))]))
  require   = [containerd_probe.found]
}

systemd_unit "settings" {
  when     = local.has_settings || fileexists("${local.drop_ins}/zz-trueup-settings.conf")
  name     = "containerd"
  drop_in  = "zz-trueup-settings"
  ensure   = local.has_settings ? "present" : "absent"
  sections = { Service = { EnvironmentFile = local.has_proxy ? local.proxy_path : null, LimitNOFILE = var.open_files } }
  require  = [containerd_probe.found, file.proxy]
}
