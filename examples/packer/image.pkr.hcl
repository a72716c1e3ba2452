# Bakes a web server into a Debian machine that already exists, and seals it. That removes its host
# keys, and the build user's keys and password, so use one that you can spare. For a real image, swap
# the source for your cloud's.
#
#   packer build -var host=192.0.2.10 -var user=admin -var key_file=~/.ssh/id_ed25519 -var password=… .

variable "host" { type = string }
variable "user" { type = string }
variable "key_file" { type = string }

variable "password" {
  type      = string
  sensitive = true
}

source "null" "image" {
  ssh_host             = var.host
  ssh_username         = var.user
  ssh_private_key_file = var.key_file
}

build {
  sources = ["source.null.image"]

  provisioner "trueup" {
    source         = "${path.root}/states"
    vars           = { port = 8080 }
    sensitive_vars = { password = var.password }
    first_boot     = true
    seal           = true
    manifest       = "manifest.json"
  }
}
