package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/cri"
)

// The labels that dockershim gives its containers.
const (
	typeLabel      = "io.kubernetes.docker.type"
	sandboxLabel   = "io.kubernetes.sandbox.id"
	podLabel       = "io.kubernetes.pod.name"
	namespaceLabel = "io.kubernetes.pod.namespace"
	logLabel       = "io.kubernetes.container.logpath"
)

type container struct {
	ID             string
	Image, ImageID string
	Names          []string
	State          string
	Labels         map[string]string
}

// ofKubernetes reports whether a dockershim made the container. It goes by the name too, since an
// image made from a pod's container carries its labels.
func (c container) ofKubernetes() bool {
	return c.Labels[typeLabel] != "" && slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasPrefix(name, "/k8s_") })
}

func (c container) running() bool { return c.State == "running" || c.State == "paused" }

// annotation returns one of kubelet's annotations, which the shim keeps as labels.
func (c container) annotation(name string) string { return c.Labels["annotation."+name] }

// sandboxID returns the id of the container's sandbox, which is its own if it is one.
func (c container) sandboxID() string {
	if c.Labels[typeLabel] == "podsandbox" {
		return c.ID
	}
	return c.Labels[sandboxLabel]
}

// OtherContainers names the running containers that are not Kubernetes'.
func (c *Client) OtherContainers(ctx context.Context) ([]string, error) {
	running, err := get[[]container](ctx, c, "/containers/json")
	var names []string
	for _, one := range running {
		if !one.ofKubernetes() && len(one.Names) > 0 {
			names = append(names, strings.TrimPrefix(one.Names[0], "/"))
		}
	}
	return names, err
}

// Pods is the pods that a dockershim has put in Docker.
type Pods struct {
	*Client
	// Checkpoints is where the shim keeps a file for each sandbox.
	Checkpoints string
	Network     Network
}

// Sandboxes lists them as the shim would. Containers that have outlived their sandbox get one that is not ready.
func (p Pods) Sandboxes(ctx context.Context) ([]cri.Sandbox, error) {
	containers, err := get[[]container](ctx, p.Client, "/containers/json?all=1")
	var all []cri.Sandbox
	for _, one := range containers {
		if !one.ofKubernetes() {
			continue
		}
		id := one.sandboxID()
		i := slices.IndexFunc(all, func(s cri.Sandbox) bool { return s.ID == id })
		if i < 0 {
			i = len(all)
			all = append(all, cri.Sandbox{ID: id, Namespace: one.Labels[namespaceLabel], Name: one.Labels[podLabel]})
		}
		sandbox := &all[i]
		if id == one.ID {
			sandbox.Ready = one.running()
			sandbox.Static = one.annotation(cri.SourceAnnotation) == "file"
			continue
		}
		grace := cri.Grace(one.annotation(cri.GraceAnnotation))
		sandbox.Containers = append(sandbox.Containers, cri.Container{ID: one.ID, Running: one.running(), Grace: grace})
	}
	return all, err
}

// details is the part that we need of what Docker says of one container.
type details struct {
	State      struct{ Pid int }
	Config     struct{ Labels map[string]string }
	HostConfig struct{ NetworkMode string }
}

// End stops a sandbox's containers, frees its network, and removes them and it.
func (p Pods) End(ctx context.Context, s cri.Sandbox) error {
	if err := p.end(ctx, s); err != nil {
		return fmt.Errorf("end the pod %s: %w", s.Pod(), err)
	}
	return nil
}

func (p Pods) end(ctx context.Context, s cri.Sandbox) error {
	err := s.StopAll(func(c cri.Container) error {
		_, err := p.do(ctx, http.MethodPost, fmt.Sprintf("/containers/%s/stop?t=%.0f", c.ID, c.Grace.Seconds()))
		return err
	})
	if err != nil {
		return err
	}
	for _, c := range s.Containers {
		if err := p.remove(ctx, c.ID); err != nil {
			return err
		}
	}
	if s.ID == "" { // its containers named no sandbox
		return nil
	}
	sandbox, err := get[details](ctx, p.Client, "/containers/"+s.ID+"/json")
	if err != nil {
		return err
	}
	if sandbox.HostConfig.NetworkMode == "none" { // how the shim leaves the network to a plugin
		if err := p.Network.free(ctx, s, sandbox.State.Pid); err != nil {
			return err
		}
	}
	err = os.Remove(filepath.Join(p.Checkpoints, filepath.Base(s.ID)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return p.remove(ctx, s.ID)
}

// remove removes a container and the link to its log, through which the next runtime would try to write.
func (p Pods) remove(ctx context.Context, id string) error {
	c, err := get[details](ctx, p.Client, "/containers/"+id+"/json")
	if err != nil {
		return err
	}
	if target, err := os.Readlink(c.Config.Labels[logLabel]); err == nil && strings.Contains(target, id) {
		if err := os.Remove(c.Config.Labels[logLabel]); err != nil {
			return err
		}
	}
	_, err = p.do(ctx, http.MethodDelete, "/containers/"+id+"?force=1&v=1")
	return err
}
