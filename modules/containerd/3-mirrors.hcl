locals {
  hosts_dir = "/etc/containerd/certs.d"
  mirrors = {
    for registry, mirrors in var.registry_mirrors : (registry == "*" ? "_default" : registry) => [
      for mirror in flatten([mirrors]) : try(merge(mirror), { url = mirror })
    ]
  }
}

# A mirror that is no longer declared goes. Certificates and keys stay.
directory "hosts" {
  path     = local.hosts_dir
  makedirs = true
  purge    = true
  exclude  = ["*.crt", "*.cert", "*.pem", "*.key"]
}

# containerd tries the hosts in the file's order, so each is encoded alone: together they would be sorted.
file "hosts" {
  for_each = nonsensitive(keys(local.mirrors))
  path     = "${local.hosts_dir}/${each.key}/hosts.toml"
  mode     = "0600"
  makedirs = true
  content = join("\n", [
    for mirror in local.mirrors[each.key] : trimprefix(tomlencode({
      host = {
        (mirror.url) = {
          capabilities  = try(mirror.capabilities, ["pull", "resolve"])
          ca            = try(mirror.ca, null)
          client        = try([[mirror.client_cert, try(mirror.client_key, "")]], null)
          skip_verify   = try(mirror.skip_verify, null)
          override_path = try(mirror.override_path, null)
          header        = try(mirror.headers, null)
        }
      }
    }), "[host]\n")
  ])
}
