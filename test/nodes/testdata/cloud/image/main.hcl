variable "port" { default = 80 }

package "tools" { names = ["openssh-server", "sudo"] }

package "python" {
  names  = ["xfsprogs", "python3", "python3-minimal"]
  ensure = "purged"
}

file_replace "/etc/fstab" {
  pattern     = "^/dev/vda "
  replacement = "/dev/vda1 "
}

module "boot" { source = "builtin/first-boot" }

file "/etc/app.conf" { content = "port ${var.port} on ${fact.cloud.instance_id}\n" }
