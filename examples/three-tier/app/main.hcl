# A Python app in a virtual environment, under its own user and unit.

variable "address" {
  description = "The IP address to listen on."
  type        = string
}

variable "port" {
  description = "The port to listen on."
  type        = number
}

variable "clients" {
  description = "The IP addresses that may connect."
  type        = list(string)
}

variable "db_address" {
  description = "The database's host."
  type        = string
}

variable "db_name" {
  description = "The name of the database, and of its role."
  type        = string
}

variable "password" {
  description = "The role's password."
  type        = string
  sensitive   = true
}

variable "after" {
  description = "What must be ready before the app starts."
  default     = []
}

locals {
  host = strcontains(var.address, ":") ? "[${var.address}]" : var.address
}

firewall_rule "shop" {
  port = var.port
  from = var.clients
}

package "python" {
  names = ["python3-venv", "python3-psycopg2"]
}

user "shop" {
  system = true
  shell  = "/usr/sbin/nologin"
}

directory "/opt/shop" {}

# The driver is the distribution's. A pip_package block with this venv would add packages from an index.
python_venv "shop" {
  path                 = "/opt/shop/venv"
  system_site_packages = true
  require              = [package.python]
}

file "code" {
  path   = "/opt/shop/shop.py"
  source = "shop.py"
}

# Any user can read a unit's environment, so the password has a file.
file "password" {
  path    = "/etc/shop.password"
  content = var.password
  group   = user.shop.name
  mode    = "0640"
}

systemd_unit "shop" {
  sections = {
    Unit = {
      Description = "The shop"
      Wants       = "network-online.target"
      After       = "network-online.target postgresql.service"
    }
    Service = {
      ExecStart     = systemd_quote(["${python_venv.shop.path}/bin/python", file.code.path, var.address, var.port, "/etc/shop.password"])
      Environment   = ["PGHOST=${var.db_address}", "PGDATABASE=${var.db_name}", "PGUSER=${var.db_name}"]
      User          = user.shop.name
      Restart       = "on-failure"
      ProtectSystem = "strict"
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

# The app answers only if it can log in to the database.
service "shop" {
  require = var.after
  watch   = [python_venv.shop, file.code, file.password]
  health  = { http = "http://${local.host}:${var.port}/" }
}
