package states

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ resource.Holder = (*containerdConfig)(nil)
	_ reclaims        = (*containerdRegistries)(nil)
	_ reclaims        = (*containerImage)(nil)
	_ resource.Holder = (*kubeletRuntime)(nil)
	_ resource.Holder = (*kubeadmInit)(nil)
	_ resource.Holder = (*kubeadmJoin)(nil)
)

func (c *containerdConfig) Holdings(ctx context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	d, err := containerd.Find(ctx, h)
	if err != nil { // Plan reports it
		return []resource.Holding{{Thing: resource.Path.Named(""), Unnamed: true}}
	}
	return holdPaths(present, containerd.FoundPath, d.ConfigPath)
}

func (r *containerdRegistries) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	// The files themselves say how they were found.
	note := func(context.Context, *host.Reader, resource.Sight) (json.RawMessage, error) {
		return resource.Encode(true), nil
	}
	return []resource.Holding{{Thing: r.Relations(resource.Known{}).Claims[0].Thing, Way: resource.PutBack, Note: note}}
}

func (r *containerdRegistries) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	changes, err := r.TakeBack(ctx, h, held, nil)
	return len(changes) > 0, err
}

// TakeBack declares no registry, which removes trueup's files and brings back those that it has found.
func (r *containerdRegistries) TakeBack(ctx context.Context, h *host.Reader, _ resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	changes, err := (&containerdRegistries{declared: r.declared}).Plan(ctx, h)
	makesDirectory := func(c resource.Change) bool { return c.Files != nil && c.Files[0].Kind == host.Directory }
	return slices.DeleteFunc(changes, makesDirectory), err
}

func (c *containerImage) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: resource.Kind("image").Named(c.Name), Way: resource.Remove, Ends: c.Ensure == absent}}
}

func (c *containerImage) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	changes, err := c.TakeBack(ctx, h, held, nil)
	return changes != nil, err
}

func (*containerImage) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	changes, err := (&containerImage{Name: held.Thing.Name, Ensure: absent}).Plan(ctx, h)
	for i := range changes {
		changes[i].Summary += " the image " + held.Thing.Name
	}
	return changes, err
}

func (r *kubeletRuntime) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: resource.Kind("runtime of").Named(r.unit()), Way: resource.Leave, Why: "the node's pods run on it"}}
}

func holdCluster() []resource.Holding {
	return []resource.Holding{{Thing: resource.Kind("place in a cluster").Named(""), Way: resource.Leave, Why: "a node leaves its cluster only by kubeadm reset"}}
}

func (*kubeadmInit) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdCluster()
}

func (*kubeadmJoin) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdCluster()
}

// whyInService says why a unit of a container host cannot be done without yet, or returns "".
func whyInService(h *host.Reader, unit string) (string, error) {
	isShim := func(p host.Process) bool { return strings.HasPrefix(p.Name, "containerd-shim") }
	runs := isShim
	switch systemd.Stem(unit) {
	case "kubelet":
		if hasJoined, err := h.Exists("/etc/kubernetes/kubelet.conf"); !hasJoined {
			return "", err
		}
		return "the node is part of a cluster; drain it, and run kubeadm reset", nil
	case "docker":
		runs = func(p host.Process) bool { return isShim(p) && slices.Contains(p.Arguments(), "moby") }
	case "containerd":
	default:
		return "", nil
	}
	if shims, err := h.Processes(runs); len(shims) == 0 || h.IsImage() {
		return "", err
	}
	return "it has running containers", nil
}
