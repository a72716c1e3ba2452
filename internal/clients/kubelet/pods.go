package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/docker"
	"trueup/internal/host"
)

const (
	// askPatience bounds a question to a runtime, so that one which hangs does not hang us.
	askPatience = 30 * time.Second
	// endPatience bounds the end of one pod, with the longest grace that it is given.
	endPatience = 8 * time.Minute
	endsAtOnce  = 32
)

// ErrUnreachable means that a runtime does not answer, so nothing can be said of its pods.
var ErrUnreachable = errors.New("it does not answer")

// podHolder is whatever holds pods: a runtime, or Docker for a shim that is gone.
type podHolder interface {
	Sandboxes(ctx context.Context) ([]cri.Sandbox, error)
	End(ctx context.Context, s cri.Sandbox) error
	io.Closer
}

// DockerSocket returns where kubelet's shim finds Docker.
func (k *Kubelet) DockerSocket() string {
	return cmp.Or(Socket(k.Inherited("docker-endpoint")), docker.DefaultSocket)
}

// podHolderOf connects to a runtime. For a shim that does not answer, it goes to Docker itself.
func (k *Kubelet) podHolderOf(ctx context.Context, r Runtime) (podHolder, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if !r.BuiltIn() && (!r.OnDocker() || !docker.IsStopped(ctx, k.host)) {
		client, err := cri.Dial(ctx, r.Socket)
		if err == nil {
			return client, nil
		}
		if !r.OnDocker() {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
	}
	client, err := docker.Dial(ctx, k.host, k.DockerSocket())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	root := cmp.Or(k.Inherited("experimental-dockershim-root-directory"), "/var/lib/dockershim")
	if r.Name == CRIDockerd {
		root = "/var/lib/cri-dockerd"
	}
	return docker.Pods{Client: client, Checkpoints: root + "/sandbox", Network: docker.Network{
		BinDirs:  strings.Split(cmp.Or(k.Inherited("cni-bin-dir"), "/opt/cni/bin"), ","),
		ConfDir:  cmp.Or(k.Inherited("cni-conf-dir"), "/etc/cni/net.d"),
		CacheDir: cmp.Or(k.Inherited("cni-cache-dir"), "/var/lib/cni/cache"),
	}}, nil
}

// Sandboxes lists the pod sandboxes of a runtime.
func (k *Kubelet) Sandboxes(ctx context.Context, r Runtime) ([]cri.Sandbox, error) {
	holder, err := k.podHolderOf(ctx, r)
	if err != nil {
		return nil, err
	}
	defer holder.Close()
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	return holder.Sandboxes(ctx)
}

// EndPods stops and removes every sandbox of a runtime. kubelet must be down, or it would make new ones.
func (k *Kubelet) EndPods(ctx context.Context, r Runtime) error {
	holder, err := k.podHolderOf(ctx, r)
	if err != nil {
		return err
	}
	defer holder.Close()
	// A call that kubelet made just before it stopped may still be making a sandbox, or hold one.
	for range 5 {
		sandboxes, listErr := k.Sandboxes(ctx, r)
		if listErr != nil || len(sandboxes) == 0 {
			return listErr
		}
		err = endAll(ctx, holder, sandboxes)
		if err != nil && host.Sleep(ctx, time.Second) != nil {
			break
		}
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("something keeps making pods on %s", r)
}

// endAll ends sandboxes, up to endsAtOnce at a time.
func endAll(ctx context.Context, holder podHolder, sandboxes []cri.Sandbox) error {
	errs := make([]error, len(sandboxes))
	var ends sync.WaitGroup
	slots := make(chan struct{}, endsAtOnce)
	for i, s := range sandboxes {
		slots <- struct{}{}
		ends.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, endPatience)
			defer cancel()
			errs[i] = holder.End(ctx, s)
			<-slots
		})
	}
	ends.Wait()
	return errors.Join(errs...)
}

// Running names the pods that have a ready sandbox and a running container, and the static ones among them.
func Running(sandboxes []cri.Sandbox) (all, static []string) {
	for _, s := range sandboxes {
		if s.Ready && slices.ContainsFunc(s.Containers, func(c cri.Container) bool { return c.Running }) {
			all = append(all, s.Pod())
			if s.Static {
				static = append(static, s.Pod())
			}
		}
	}
	return all, static
}
