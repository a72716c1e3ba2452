# The image that `make image` builds.
image: trueup.invalid/trueup-operator:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

controller:
  replicas: 1
  # With true it needs no pod network, and listens on ports 8080 and 8081 of its node.
  hostNetwork: false
  nodeSelector: {}
  # It must run while nodes are cordoned or wait for their first states, since only it can end that.
  tolerations:
    - {key: node.kubernetes.io/unschedulable, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: trueup.internal/startup, operator: Exists}
  # Such as HTTPS_PROXY for git.
  env: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}

agent:
  # A directory of each node from which programs can run. On Container-Optimized OS, take /home/kubernetes/bin/trueup.
  hostDir: /var/lib/trueup-agent
  nodeSelector: {}
  tolerations:
    - operator: Exists
  # Such as KUBERNETES_SERVICE_HOST, for nodes on which Services do not work yet.
  env: []
  resources:
    requests: {cpu: 5m, memory: 40Mi}
