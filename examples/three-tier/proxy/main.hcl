# nginx, which ends TLS and passes each request to one of the app servers.

variable "names" {
  description = "The DNS names and IP addresses that clients use."
  type        = list(string)
}

variable "backends" {
  description = "The app servers."
  type        = list(object({ address = string, port = number }))

  validation {
    condition     = length(var.backends) > 0
    error_message = "The proxy needs an app server."
  }
}

variable "after" {
  description = "What must be ready before requests are passed on."
  default     = []
}

locals {
  servers = [for b in var.backends : strcontains(b.address, ":") ? "[${b.address}]:${b.port}" : "${b.address}:${b.port}"]
}

firewall_rule "https" {
  port = 443
}

package "nginx" {}

# It is self-signed. With ca_path and ca_key_path, a CA of yours signs it.
certificate "shop" {
  path     = "/etc/ssl/certs/shop.crt"
  key_path = "/etc/ssl/private/shop.key"
  names    = var.names
  makedirs = true
}

file "site" {
  path    = "/etc/nginx/conf.d/shop.conf"
  content = <<-EOT
    upstream shop {
        zone shop 64k;
        ${join("\n    ", formatlist("server %s;", local.servers))}
    }

    server {
        listen 443 ssl;
        listen [::]:443 ssl;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate ${certificate.shop.path};
        ssl_certificate_key ${certificate.shop.key_path};

        location = /proxy-health {
            return 200;
        }

        location / {
            proxy_pass http://shop;
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }
    }
  EOT
  require = [package.nginx]
}

# Its health is its own: an app that is down or gone does not keep the proxy's states from being applied.
service "nginx" {
  require   = var.after
  reload_on = [file.site, certificate.shop]
  health    = { http = "https://127.0.0.1/proxy-health", insecure = true }
}
