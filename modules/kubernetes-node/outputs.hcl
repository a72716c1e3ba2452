output "endpoint" {
  description = "The socket that kubelet talks to, as kubeadm's --cri-socket takes it."
  value       = local.socket == null ? "/var/run/dockershim.sock" : "unix://${local.proxied ? var.criproxy.socket : local.socket}"
}

output "kubelet_flags" {
  description = "The flags that this kubelet needs for that socket, as a list."
  value       = kubelet_probe.node.flags
}

output "cgroup_driver" {
  description = "The cgroup driver of kubelet and the runtime."
  value       = kubelet_probe.node.cgroup_driver
}

output "node_labels" {
  description = "The labels that the node is given."
  value       = local.labels
}

output "cluster_commands" {
  description = "The kubectl commands that update this node in the cluster, whether or not they have been run."
  value       = kubelet_probe.node.cluster_commands
}
