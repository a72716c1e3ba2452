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
	typeLabel    = "io.kubernetes.docker.type"
	sandboxLabel = "io.kubernetes.sandbox.id"
	logLabel     = "io.kubernetes.container.logpath"
)

type container struct {
	ID     string
	Names  []string
	State  string
	Labels map[string]string
}

// ofKubernetes goes by the name too, since an image made from a pod's container carries its labels.
func (c container) ofKubernetes() bool {
	return c.Labels[typeLabel] != "" && slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasPrefix(name, "/k8s_") })
}

// Strangers names the running containers that are not Kubernetes'.
func (c *Client) Strangers(ctx context.Context) ([]string, error) {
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
		id := one.Labels[sandboxLabel]
		running := one.State == "running" || one.State == "paused"
		if one.Labels[typeLabel] == "podsandbox" {
			id = one.ID
		}
		i := slices.IndexFunc(all, func(s cri.Sandbox) bool { return s.ID == id })
		if i < 0 {
			i = len(all)
			all = append(all, cri.Sandbox{ID: id, Namespace: one.Labels["io.kubernetes.pod.namespace"], Name: one.Labels["io.kubernetes.pod.name"]})
		}
		if id == one.ID {
			all[i].Ready, all[i].Static = running, one.Labels["annotation."+cri.SourceAnnotation] == "file"
		} else {
			all[i].Containers = append(all[i].Containers, cri.Container{ID: one.ID, Running: running, Grace: cri.Grace(one.Labels["annotation."+cri.GraceAnnotation])})
		}
	}
	return all, err
}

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
	for _, c := range s.Containers {
		if err == nil {
			err = p.remove(ctx, c.ID)
		}
	}
	if err != nil || s.ID == "" {
		return err
	}
	sandbox, err := get[details](ctx, p.Client, "/containers/"+s.ID+"/json")
	if err == nil && sandbox.HostConfig.NetworkMode == "none" { // how the shim leaves the network to a plugin
		err = p.Network.free(ctx, s, sandbox.State.Pid)
	}
	if err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(p.Checkpoints, filepath.Base(s.ID))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return p.remove(ctx, s.ID)
}

// remove also takes the link to the container's log, through which the next runtime would try to write.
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
