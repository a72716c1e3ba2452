locals {
  present = var.ensure == "present"
  copy    = "/usr/local/bin/trueup"
  program = coalesce(var.program, fileexists("/usr/bin/trueup") ? "/usr/bin/trueup" : local.copy)

  # The network stage follows these only in order to have a network.
  network_services = join(" ", [
    "systemd-networkd.service", "systemd-networkd-wait-online.service", "systemd-resolved.service",
    "NetworkManager.service", "NetworkManager-wait-online.service", "networking.service", "ifupdown-wait-online.service",
    "network.service", "wicked.service", "dhcpcd.service", "connman-wait-online.service",
  ])

  units = {
    local = {
      timeout = "3min"
      run     = ["run", "--stage", "local"]
      before  = "network-pre.target NetworkManager.service"
      unit = {
        Description       = "Read the instance's local data, and configure the network"
        RequiresMountsFor = "/var/lib"
        Wants             = "network-pre.target"
        After             = "systemd-remount-fs.service systemd-udev-trigger.service hv_kvp_daemon.service"
      }
    }
    # This one ends with the network stage. It is not ordered after that, so no other unit can close a cycle through it.
    hold = {
      timeout = "25min"
      run     = ["hold"]
      before  = "sysinit.target"
      unit = {
        Description = "Hold ordinary services back until the user-data's files, mounts and accounts are there"
        After       = "systemd-remount-fs.service"
      }
    }
    network = {
      timeout = "20min"
      run     = ["run", "--stage", "network"]
      before = join(" ", [
        "network-online.target", "ssh.service", "sshd.service", "sshd-keygen.service", "trueup-host-keys.service",
        "chronyd.service", "systemd-user-sessions.service",
      ])
      unit = {
        Description = "Carry out the user-data that comes before ordinary services"
        Wants       = "trueup-boot-hold.service"
        After       = "trueup-boot-local.service local-fs.target systemd-sysusers.service systemd-tmpfiles-setup.service ${local.network_services}"
      }
    }
    config = {
      timeout = var.final_timeout
      run     = ["run", "--stage", "config"]
      before  = "trueup-boot-final.service"
      unit = {
        Description = "Carry out the user-data's settings and repositories"
        Wants       = "network-online.target cloud-config.target"
        After       = "trueup-boot-network.service cloud-config.target basic.target network.target network-online.target"
      }
    }
    final = {
      timeout = var.final_timeout
      run     = ["run", "--stage", "final"]
      before  = "apt-daily.service"
      unit = {
        Description = "Carry out the user-data's packages and scripts"
        Wants       = "network-online.target trueup-boot-config.service"
        After       = "trueup-boot-network.service basic.target network.target network-online.target time-sync.target rc-local.service"
      }
    }
  }

  marker = "/etc/cloud/cloud-init.disabled"
  is_new = !fileexists("/etc/systemd/system/trueup-boot-local.service")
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

# The marker turns trueup off too. One from before trueup came, or from an earlier release of it, was meant for cloud-init alone.
file "marker" {
  when   = fileexists(local.marker) ? (local.present && local.is_new) || file(local.marker) == "# trueup boot has taken its place.\n" : false
  ensure = "absent"
  path   = local.marker
}

# This hides cloud-init's own generator, and gives the names of its units to ours. Links in /etc would not last:
# removing cloud-init's package disables whatever has those names.
file "generator" {
  ensure   = var.ensure
  path     = "/etc/systemd/system-generators/cloud-init-generator"
  mode     = "0755"
  makedirs = true
  require  = [systemd_unit.stage]
  content  = <<-END
    #!/bin/sh
    # trueup boot has taken cloud-init's place. Units that name cloud-init's keep their order.
    cd "$2" || exit
    for pair in init-main:local init-local:local init:network init-network:network config:config final:final; do
      ln -s "/etc/systemd/system/trueup-boot-$${pair#*:}.service" "cloud-$${pair%:*}.service"
    done
    ln -s /dev/null cloud-init-hotplugd.socket
    stages='trueup-boot-local.service trueup-boot-network.service'
    printf '%s\n' '[Unit]' 'Description=The user-data has been read' "After=$stages" > cloud-config.target
    stages="$stages trueup-boot-final.service"
    printf '%s\n' '[Unit]' 'Description=The user-data has been carried out' "Wants=$stages" "After=multi-user.target $stages" > cloud-init.target

    read -r arguments < /proc/cmdline
    case " $arguments " in *' cloud-init=disabled '*) exit ;; esac
    [ ! -e ${local.marker} ] || exit 0
    mkdir -p "$1/multi-user.target.wants"
    ln -s "$2/cloud-init.target" "$1/multi-user.target.wants/"
  END
}

systemd_unit "stage" {
  for_each = local.units
  name     = "trueup-boot-${each.key}"
  ensure   = var.ensure
  require  = [file.program, file.marker]
  sections = {
    Unit = merge(each.value.unit, {
      ConditionKernelCommandLine = "!cloud-init=disabled"
      DefaultDependencies        = "no"
      Conflicts                  = "shutdown.target"
      Before                     = "${each.value.before} shutdown.target"
    })
    Service = {
      Type            = "oneshot"
      RemainAfterExit = "yes"
      Environment     = "HOME=/root"
      ExecStartPre    = each.key == "final" ? ["-${systemd_quote([local.program, "boot", "await-services"])}"] : []
      ExecStart       = systemd_quote(concat([local.program, "boot"], each.value.run))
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
  for_each = ["local", "network", "final"]
  ensure   = var.ensure
  path     = "/etc/systemd/system/multi-user.target.wants/trueup-boot-${each.key}.service"
  target   = "/etc/systemd/system/trueup-boot-${each.key}.service"
  makedirs = true
  require  = [systemd_unit.stage]
}
