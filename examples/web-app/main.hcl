# A release from a URL, run by its own user and unit, behind nginx.

variable "release" {
  description = "A tarball with one directory, in which bin/app serves HTTP on $PORT. The default is a sample."
  type        = object({ url = string, checksum = string })
  default     = null
}

variable "port" {
  description = "Where the app listens, on the loopback interface."
  type        = number
  default     = 8000
}

locals {
  release = coalesce(var.release, {
    url      = "file://${path.module}/sample/app.tar.gz"
    checksum = "file://${path.module}/sample/SHA256SUMS"
  })
}

package "web" {
  names = ["nginx", "busybox"] # the sample app is a script around busybox's web server
}

user "app" {
  system = true
  shell  = "/usr/sbin/nologin"
}

archive "/opt/app" {
  url              = local.release.url
  checksum         = local.release.checksum
  strip_components = 1
}

systemd_unit "app" {
  sections = {
    Unit = { Description = "The web app" }
    Service = {
      ExecStart     = "/opt/app/bin/app"
      Environment   = "PORT=${var.port}"
      User          = user.app.name
      Restart       = "on-failure"
      ProtectSystem = "strict"
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

# A release that does not answer is replaced by the one before it.
service "app" {
  require  = [package.web]
  watch    = [archive["/opt/app"]]
  health   = { http = "http://127.0.0.1:${var.port}/" }
  rollback = true
}

symlink "default_site" {
  path    = "/etc/nginx/sites-enabled/default"
  ensure  = "absent"
  require = [package.web]
}

file "proxy" {
  path    = "/etc/nginx/conf.d/app.conf"
  content = <<-EOT
    server {
        listen 80 default_server;

        location / {
            proxy_pass http://127.0.0.1:${var.port};
            proxy_set_header Host $host;
        }
    }
  EOT
  require = [package.web]
}

# Under SELinux, a web server may open no connection of its own until it is allowed to.
selinux_boolean "httpd_can_network_connect" {
  when = fact.selinux != "disabled"
}

service "nginx" {
  require   = [service.app]
  reload_on = [file.proxy, symlink.default_site]
  health    = { http = "http://127.0.0.1/" }
}
