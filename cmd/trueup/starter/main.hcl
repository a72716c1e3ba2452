# Every .hcl file here is read, in the order of the names. `trueup doc` lists the types.

# A machine knows these states by their name, so do not change it. With prune, deleting a block takes back what it did.
trueup {
  name  = "site"
  prune = true
}

variable "contact" {
  description = "Whom to ask about this machine."
  type        = string
  default     = "root"
}

file "/etc/motd" {
  content = templatefile("motd.tmpl", { host = fact.hostname, contact = var.contact })
  mode    = "0644"
}

# A service is restarted when something that it watches has changed:
#
# package "nginx" {}
#
# service "nginx" {
#   watch = [file["/etc/nginx/nginx.conf"]]
# }
