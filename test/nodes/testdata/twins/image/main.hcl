variable "manager" { type = string }
variable "tool" { type = string }

locals {
  managers = {
    netplan        = ["netplan.io", "netplan-generator"]
    NetworkManager = ["network-manager"]
    ifupdown       = ["ifupdown"]
  }

  units = {
    early = {
      unit   = { DefaultDependencies = "no", Before = "cloud-init-network.service" }
      target = "multi-user.target"
      run    = "echo early sees $(cat /etc/app.conf)"
    }
    app = {
      unit   = { After = "network.target" }
      target = "multi-user.target"
      run    = "echo row > /srv/data/db; echo app sees $(cat /etc/app.conf), $(id -un alice), $(findmnt -no FSTYPE /srv/data)"
    }
    configured = {
      unit   = { After = "cloud-config.service app.service", Before = "cloud-final.service" }
      target = "cloud-final.service"
      run    = "echo configured sees $(readlink /etc/localtime | sed s,.*zoneinfo/,,)"
    }
    late = {
      unit   = { After = "cloud-final.service", Requires = "cloud-final.service" }
      target = "cloud-init.target"
      run    = "echo late"
    }
  }
}

package "other_managers" {
  names  = flatten([for name, packages in local.managers : packages if name != var.manager])
  ensure = "purged"
}

file "/etc/app.conf" { content = "stock\n" }

directory "/srv/data" {}

systemd_unit "witness" {
  for_each = local.units
  name     = each.key
  sections = {
    Unit    = each.value.unit
    Service = { Type = "oneshot", RemainAfterExit = "yes", ExecStart = systemd_quote(["/bin/sh", "-c", "${each.value.run} >> /run/starts"]) }
    Install = { WantedBy = each.value.target }
  }
}

service "witness" {
  for_each = local.units
  name     = each.key
}

module "boot" {
  when   = var.tool == "trueup"
  source = "builtin/first-boot"
}
