# Administrators with keys, an sshd that accepts only keys, cautious kernel settings, and a daily report.

variable "admins" {
  description = "The SSH keys of each administrator. Give your own: nobody holds the private half of this one."
  type        = map(list(string))
  default = {
    admin = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG0ZUqBCbD0XzMoRFdYOCbzM1eBeGTSZVCE5BDDP3fbs example"]
  }
}

package "base" {
  names = ["openssh-server", "sudo"]
}

group "admins" {}

user "admin" {
  for_each        = var.admins
  name            = each.key
  groups          = ["admins"]
  shell           = "/bin/bash"
  password_hash   = "*"
  authorized_keys = each.value
  exclusive_keys  = true
}

sudoers "admins" {
  groups   = ["admins"]
  commands = ["ALL"]
  nopasswd = true
}

# sshd takes the first value that it reads, so this file sorts before any other.
file "sshd" {
  path     = "/etc/ssh/sshd_config.d/00-hardening.conf"
  content  = <<-EOT
    AllowGroups admins
    KbdInteractiveAuthentication no
    PasswordAuthentication no
    PermitRootLogin no
    X11Forwarding no
  EOT
  validate = "mkdir -p /run/sshd && sshd -t -f %s" # before its first start, sshd has no such directory
  require  = [package.base, user.admin]
}

service "ssh" {
  reload_on = [file.sshd]
  health    = { tcp = 22 }
  rollback  = true
}

sysctl "hardening" {
  for_each = {
    "kernel.dmesg_restrict"              = 1
    "kernel.kptr_restrict"               = 2
    "net.ipv4.conf.all.accept_redirects" = 0
    "net.ipv4.conf.all.send_redirects"   = 0
    "net.ipv4.tcp_syncookies"            = 1
  }
  name  = each.key
  value = each.value

  # A container shares its host's kernel, and can set only what belongs to its own network.
  when = startswith(each.key, "net.") || !contains(["docker", "podman", "lxc", "systemd-nspawn"], fact.virtual)
}

file_line "umask" {
  path  = "/etc/login.defs"
  match = "^UMASK\\s"
  line  = "UMASK 027"
}

systemd_unit "setuid-report.service" {
  sections = {
    Unit    = { Description = "List the setuid programs" }
    Service = { Type = "oneshot", ExecStart = "/usr/bin/find / -xdev -type f -perm /6000", Nice = 19 }
  }
}

systemd_unit "setuid-report.timer" {
  sections = {
    Timer   = { OnCalendar = "daily", RandomizedDelaySec = "1h" }
    Install = { WantedBy = "timers.target" }
  }
}

service "setuid-report.timer" {}
