# PostgreSQL, a Python app and nginx with TLS, behind a firewall, on Debian or Ubuntu.
#
#   TRUEUP_VAR_password=… trueup apply examples/three-tier
#   curl --cacert /etc/ssl/certs/shop.crt https://localhost/
#
# For separate hosts, give all of them the same `addresses`, and each its own `tiers`.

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

variable "addresses" {
  description = "The IP address of each tier."
  type        = object({ db = string, app = string, proxy = string })
  default     = { db = "127.0.0.1", app = "127.0.0.1", proxy = "127.0.0.1" }
}

variable "tiers" {
  description = "The tiers that this host runs."
  type        = list(string)
  default     = ["db", "app", "proxy"]

  validation {
    condition     = alltrue([for tier in var.tiers : contains(["db", "app", "proxy"], tier)])
    error_message = "A tier is db, app or proxy."
  }
}

locals {
  database = "shop"
  app_port = 8000
}

package "nftables" {}

# Each module adds its own rule. SSH stays open.
firewall "main" {}

module "db" {
  source   = "./db"
  when     = contains(var.tiers, "db")
  name     = local.database
  password = var.password
  address  = var.addresses.db
  clients  = [var.addresses.app]
}

module "app" {
  source     = "./app"
  when       = contains(var.tiers, "app")
  address    = var.addresses.app
  port       = local.app_port
  clients    = [var.addresses.proxy]
  db_address = var.addresses.db
  db_name    = local.database
  password   = var.password
  after      = [module.db]
}

module "proxy" {
  source      = "./proxy"
  when        = contains(var.tiers, "proxy")
  names       = var.names
  app_address = var.addresses.app
  app_port    = local.app_port
  after       = [module.app]
}
