# containerd with NVIDIA's handler. The driver and NVIDIA's container toolkit are not installed here.

module "containerd" {
  source = "builtin/containerd"

  runtimes = {
    nvidia = { options = { BinaryName = "/usr/bin/nvidia-container-runtime" } }
  }

  registry_mirrors = {
    "docker.io" = ["https://mirror.example.com"]
  }
}
