kernel_module "node" {
  for_each = var.kernel_modules
  name     = each.key
  require  = [kubelet_probe.node]
}

sysctl "node" {
  for_each = var.sysctls
  name     = each.key
  value    = each.value
  require  = [kubelet_probe.node]
}
