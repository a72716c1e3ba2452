variable "token" {
  sensitive = true
  default   = "none"
}

package "openssh-server" {}

file "/etc/token" { content = var.token }

file "/etc/app.conf" { content = fact.memory.total_bytes / 1024 }

systemd_unit "app" {
  sections = {
    Service = { ExecStartPre = "sh -c 'echo $(cat /etc/app.conf) >> /var/log/app'", ExecStart = "sleep infinity" }
    Install = { WantedBy = "multi-user.target" }
  }
}

service "app" { watch = [file["/etc/app.conf"]] }

command "after" {
  run       = "systemctl show -P SubState app > /etc/after"
  onchanges = [package.openssh-server]
  require   = [service.app]
}
