apiVersion: v2
name: trueup
description: Rolls trueup's states out over the nodes of a cluster.
version: 0.1.0
# The admission policy needs tokens that name their node.
kubeVersion: ">= 1.30.0-0"
