locals {
  # What kubeadm has given this kubelet, if anything yet.
  joined_config = nonsensitive(try(yamldecode(file("/var/lib/kubelet/config.yaml")), {}))
  allows_swap   = try(var.config.failSwapOn, local.joined_config.failSwapOn, true) == false
  ends_swap     = var.swap == null ? !local.allows_swap : var.swap == "off"
}

file_replace "fstab" {
  when        = local.ends_swap && fileexists("/etc/fstab")
  path        = "/etc/fstab"
  pattern     = "(?m)^([ \\t]*[^#\\s]\\S*[ \\t]+\\S+[ \\t]+swap\\b)"
  replacement = "#$1"
  require     = [kubeadm_upgrade.check]
}

# systemd also finds swap by a partition's type, and zram has a generator.
symlink "swap-target" {
  when    = local.ends_swap || var.swap == "keep"
  ensure  = local.ends_swap ? "present" : "absent"
  path    = "/etc/systemd/system/swap.target"
  target  = "/dev/null"
  require = [kubeadm_upgrade.check]
}

command "swapoff" {
  when    = local.ends_swap
  run     = ["swapoff", "--all"]
  unless  = "! grep -qs ^/ /proc/swaps"
  live    = true
  require = [kubeadm_upgrade.check]
}
