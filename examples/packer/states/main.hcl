# Nothing here is specific to baking. The same states apply to a running machine.

variable "port" {
  type    = number
  default = 80
}

variable "password" {
  type      = string
  sensitive = true
}

package "nginx" {}

file "/etc/nginx/password" {
  content = "${var.password}\n"
  mode    = "0600"
  require = [package.nginx]
}

# This reads the host name, so a bake leaves it to each clone's first boot.
file "site" {
  path    = "/etc/nginx/conf.d/site.conf"
  content = "server { listen ${var.port}; return 200 \"Hello from ${fact.hostname}\\n\"; }\n"
  require = [package.nginx]
}

service "nginx" {
  watch  = [file.site]
  health = { http = "http://127.0.0.1:${var.port}/" }
}
