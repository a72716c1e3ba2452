locals {
  config     = merge({ for key in ["failSwapOn"] : key => false if var.swap == "keep" }, var.config)
  has_config = nonsensitive(length(local.config) > 0)
  config_dir = "/etc/kubernetes/kubelet.conf.d"
  unit_dir   = "/etc/systemd/system/kubelet.service.d"

  # Going over to packages takes away the programs and the unit that would otherwise still be what runs.
  leaves_binary = local.by_package && local.is_ours
  has_joined    = fileexists("/etc/kubernetes/kubelet.conf") && !fileexists("/etc/kubernetes/trueup-unfinished")
  health_port   = try(local.config.healthzPort, local.joined_config.healthzPort, 10248)
}

download "former" {
  when     = local.leaves_binary
  for_each = ["kubeadm", "kubelet", "kubectl"]
  ensure   = "absent"
  path     = "/usr/local/bin/${each.key}"
  only_own = true
  require  = [package.program]
}

systemd_unit "kubelet" {
  when    = !local.by_package || local.leaves_binary
  ensure  = local.by_package ? "absent" : "present"
  unless  = local.has_other_unit
  require = [download.program, download.former]
  sections = {
    Unit = { Description = local.description, Wants = "network-online.target", After = "network-online.target", StartLimitIntervalSec = 0 }
    Service = {
      Environment = [
        "\"KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf\"",
        "KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml",
      ]
      EnvironmentFile = ["-/var/lib/kubelet/kubeadm-flags.env", local.is_debian ? "-/etc/default/kubelet" : "-/etc/sysconfig/kubelet"]
      ExecStart       = "/usr/local/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS"
      Restart         = "always"
      RestartSec      = 10
    }
    Install = { WantedBy = "multi-user.target" }
  }
}

# kubeadm writes kubelet's main config anew at a join and at an upgrade, so ours is a drop-in.
file "config" {
  when     = local.has_config || fileexists("${local.config_dir}/50-trueup.conf")
  ensure   = local.has_config ? "present" : "absent"
  path     = "${local.config_dir}/50-trueup.conf"
  content  = yamlencode(merge({ apiVersion = "kubelet.config.k8s.io/v1beta1", kind = "KubeletConfiguration" }, local.config))
  makedirs = true
  require  = [package.program, download.program]

  # kubelet has no way to only check a file. With that port it ends once it has read one, and of an unknown key it only logs a line.
  validate = "! kubelet --config %s --healthz-port=-1 2>&1 | grep -E 'strict decoding error|failed to load'"
}

systemd_unit "config" {
  when    = local.has_config || fileexists("${local.unit_dir}/20-trueup.conf")
  name    = "kubelet"
  drop_in = "20-trueup"
  ensure  = local.has_config ? "present" : "absent"
  require = [file.config]
  sections = {
    Service = {
      # Before 1.30 kubelet reads the directory only with that variable.
      Environment = ["\"KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml --config-dir=${local.config_dir}\"", "KUBELET_CONFIG_DROPIN_DIR_ALPHA=1"]
    }
  }
}

# It cannot run before the node has joined, and kubeadm starts it then.
service "kubelet" {
  ensure   = local.has_joined ? "running" : "unmasked"
  enabled  = true
  watch    = [package.program, download.program, file.config]
  health   = local.health_port == 0 ? null : { http = "http://127.0.0.1:${local.health_port}/healthz", timeout = coalesce(var.patience, "5m") }
  rollback = true
  require  = [command.swapoff]
}

kubeadm_upgrade "kubelet" {
  version    = local.version
  phase      = "kubelet"
  uncordon   = var.uncordon
  kubeconfig = var.kubeconfig
  patience   = var.patience
  require    = [service.kubelet]
}

output "version" {
  description = "The release, without a v."
  value       = local.version
}
