locals {
  hosts_dir = "/etc/containerd/certs.d"
  mirrors = flatten([
    for registry, mirrors in var.registry_mirrors : [
      for mirror in flatten([mirrors]) : merge(try(merge(mirror), { url = mirror }), { registry = registry })
    ]
  ])

  # A ca is PEM text, a file among the states, or the absolute path of one on the machine.
  registries = {
    for name, registry in var.registries : name => {
      ca          = try(startswith(registry.ca, "/"), false) ? registry.ca : null
      ca_text     = try(startswith(registry.ca, "/"), true) ? null : strcontains(registry.ca, "-----BEGIN") ? registry.ca : file("${path.root}/${registry.ca}")
      client_cert = registry.client_cert
      client_key  = registry.client_key
      skip_verify = registry.skip_verify
      server      = registry.server
      fallback    = registry.fallback
    }
  }
  uses_hosts = nonsensitive(length(local.mirrors) > 0 || anytrue([
    for registry in values(local.registries) : anytrue([for value in values(registry) : value != null])
  ]))

  # containerd looks a login up by the host that it asks, which for Docker Hub has another name.
  logins = {
    for name, registry in var.registries : (name == "docker.io" ? "registry-1.docker.io" : name) => {
      auth = { username = registry.username, password = registry.password }
    } if registry.username != null
  }
}

containerd_registries "all" {
  mirrors    = local.mirrors
  registries = local.registries
  purge      = !local.found.keeps
  require    = [containerd_config.main]
}
