locals {
  present = var.ensure == "present"
  copy    = "/usr/local/bin/trueup"
  program = coalesce(var.program, fileexists("/usr/bin/trueup") ? "/usr/bin/trueup" : local.copy)

  stages = {
    local = {
      timeout = "3min"
      unit = {
        Description         = "Read the instance's local data, and configure the network"
        DefaultDependencies = "no"
        RequiresMountsFor   = "/var/lib"
        Wants               = "network-pre.target"
        After               = "systemd-remount-fs.service systemd-udev-trigger.service"
        Before              = "network-pre.target NetworkManager.service shutdown.target"
        Conflicts           = "shutdown.target"
      }
    }
    network = {
      timeout = "20min"
      unit = {
        Description = "Carry out the user-data that comes before any login"
        After       = "trueup-boot-local.service network.target systemd-networkd-wait-online.service NetworkManager-wait-online.service"
        Before      = "network-online.target ssh.service sshd.service sshd-keygen.service trueup-host-keys.service systemd-user-sessions.service"
      }
    }
    final = {
      timeout = var.final_timeout
      unit = {
        Description = "Carry out the user-data's packages and scripts"
        Wants       = "network-online.target"
        After       = "trueup-boot-network.service network-online.target multi-user.target"
        Before      = "apt-daily.service"
      }
    }
  }
}

# sfdisk grows the root's partition. Elsewhere it is part of util-linux.
package "fdisk" {
  when = local.present && var.install_fdisk && fact.os.family == "debian"
}

file "program" {
  when     = local.present && var.program == null && local.program == local.copy
  path     = local.copy
  source   = "/proc/self/exe"
  mode     = "0755"
  makedirs = true
}

symlink "cloud-init" {
  for_each = var.answer_as_cloud_init ? ["cloud-init", "cloud-init-per"] : []
  ensure   = var.ensure
  path     = "/usr/local/bin/${each.key}"
  target   = local.program
  makedirs = true
}

file "cloud-init-off" {
  ensure   = var.ensure
  path     = "/etc/cloud/cloud-init.disabled"
  content  = "# trueup boot has taken its place.\n"
  makedirs = true
}

systemd_unit "stage" {
  for_each = local.stages
  name     = "trueup-boot-${each.key}"
  ensure   = var.ensure
  require  = [file.program]
  sections = {
    Unit = merge(each.value.unit, { ConditionKernelCommandLine = "!cloud-init=disabled" })
    Service = {
      Type            = "oneshot"
      RemainAfterExit = "yes"
      Environment     = "HOME=/root"
      ExecStart       = systemd_quote([local.program, "boot", "run", "--stage", each.key])
      StandardOutput  = "journal+console"
      TimeoutStartSec = each.value.timeout

      # A stop goes to trueup alone, which lets a package manager finish. What a script has started lives on.
      KillMode = "process"
      TasksMax = "infinity"
    }
  }
}

# No service block enables them: that would start a stage now, or stop the one that is applying this.
symlink "enabled" {
  for_each = local.stages
  ensure   = var.ensure
  path     = "/etc/systemd/system/multi-user.target.wants/trueup-boot-${each.key}.service"
  target   = "/etc/systemd/system/trueup-boot-${each.key}.service"
  makedirs = true
  require  = [systemd_unit.stage]
}
