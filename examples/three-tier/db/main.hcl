# PostgreSQL, with one database and the role that owns it.

variable "name" {
  description = "The name of the database, and of its role."
  type        = string
}

variable "password" {
  description = "The role's password."
  type        = string
  sensitive   = true
}

variable "address" {
  description = "The IP address to listen on."
  type        = string
}

variable "clients" {
  description = "The IP addresses that may connect."
  type        = list(string)
}

locals {
  # Each release of the distribution has one release of PostgreSQL.
  releases = { bookworm = "15", trixie = "17", jammy = "14", noble = "16" }
  config   = "/etc/postgresql/${local.releases[fact.os.codename]}/main"
}

firewall_rule "postgresql" {
  port = 5432
  from = var.clients
}

package "postgresql" {}

file_setting "listen" {
  path    = "${local.config}/postgresql.conf"
  set     = { listen_addresses = "localhost,${var.address}" }
  require = [package.postgresql]
}

file_block "clients" {
  path = "${local.config}/pg_hba.conf"
  content = join("", [
    for client in var.clients : "host \"${var.name}\" \"${var.name}\" ${client}/${strcontains(client, ":") ? 128 : 32} scram-sha-256\n"
  ])
  require = [package.postgresql]
}

service "postgresql" {
  watch     = [file_setting.listen]
  reload_on = [file_block.clients]
}

postgres_role "owner" {
  name     = var.name
  password = var.password
  require  = [service.postgresql]
}

postgres_database "main" {
  name  = var.name
  owner = postgres_role.owner.name
}
