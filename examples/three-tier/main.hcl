# PostgreSQL, a Python app and nginx with TLS, behind a firewall, on Debian or Ubuntu.
#
# On the four hosts of inventory.hcl, once that has your addresses:
#
#   TRUEUP_VAR_password=… trueup push examples/three-tier
#
# Or all on this machine:
#
#   TRUEUP_VAR_password=… trueup apply examples/three-tier --inventory examples/three-tier/inventories/one-host.hcl --host localhost
#   curl --cacert /etc/ssl/certs/shop.crt https://localhost/

trueup {
  name  = "three-tier"
  prune = true
}

variable "password" {
  description = "The password with which the app logs in to the database."
  type        = string
  sensitive   = true
}

variable "names" {
  description = "The DNS names and IP addresses that clients use."
  type        = list(string)
  default     = ["localhost"]
}

locals {
  database = "shop"
}

package "nftables" {}

# Each module adds its own rule. SSH stays open.
firewall "main" {}

module "db" {
  source   = "./db"
  when     = contains(fact.groups, "db")
  name     = local.database
  password = var.password
  address  = inventory.self.address
  clients  = inventory.groups.app[*].address
}

module "app" {
  source     = "./app"
  when       = contains(fact.groups, "app")
  address    = inventory.self.address
  port       = inventory.self.exports.port
  clients    = inventory.groups.proxy[*].address
  db_address = one(inventory.groups.db).address
  db_name    = local.database
  password   = var.password
  after      = [module.db]
}

module "proxy" {
  source   = "./proxy"
  when     = contains(fact.groups, "proxy")
  names    = var.names
  backends = [for h in inventory.groups.app : { address = h.address, port = h.exports.port }]
  after    = [module.app]
}
