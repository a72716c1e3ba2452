# Needs no privileges, and writes only below var.dir.

variable "dir" {
  description = "Where to build the site. The default is a folder in /tmp with your name in it."
  type        = string
  default     = null
}

variable "greeting" {
  type    = string
  default = "Hello"
}

locals {
  dir = coalesce(var.dir, "/tmp/trueup-quickstart-${fact.user.name}")
}

trueup {
  state_dir = "${local.dir}/state"
}

directory "site" {
  path     = "${local.dir}/site"
  makedirs = true
}

file "page" {
  path    = "${directory.site.path}/index.html"
  content = templatefile("index.html.tmpl", { greeting = var.greeting, host = fact.hostname })
  mode    = "0644"
}

# Runs only when the page has changed.
command "compress" {
  run       = "gzip -c index.html > index.html.gz"
  cwd       = directory.site.path
  onchanges = [file.page]
}

output "page" {
  value = file.page.path
}
