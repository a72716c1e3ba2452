package cri

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The annotations in which kubelet says where a pod came from, and how long a container may take to end.
const (
	SourceAnnotation = "kubernetes.io/config.source"
	GraceAnnotation  = "io.kubernetes.pod.terminationGracePeriod"
)

// Sandbox holds the containers of a pod. A pod that has been started again has several.
type Sandbox struct {
	ID, Namespace, Name string
	// Static means that kubelet has it from a file, and so needs no cluster to start it again.
	Static, Ready bool
	Containers    []Container
}

// Pod returns the name that kubectl would show.
func (s Sandbox) Pod() string { return s.Namespace + "/" + s.Name }

// Container is one container of a sandbox.
type Container struct {
	ID      string
	Running bool
	Grace   time.Duration
}

// Grace reads a GraceAnnotation. It allows five minutes at most: some pods ask for hours, and
// kubelet must not be down for that long.
func Grace(annotation string) time.Duration {
	seconds, err := strconv.Atoi(annotation)
	if err != nil {
		seconds = 30
	}
	return time.Duration(min(max(seconds, 0), 300)) * time.Second
}

// StopAll calls stop for the sandbox's running containers, all at once as kubelet does.
func (s Sandbox) StopAll(stop func(Container) error) error {
	errs := make([]error, len(s.Containers))
	var stops sync.WaitGroup
	for i, container := range s.Containers {
		if container.Running {
			stops.Go(func() { errs[i] = stop(container) })
		}
	}
	stops.Wait()
	return errors.Join(errs...)
}

// Sandboxes lists all that the runtime has, ready or not.
func (c *Client) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	listed, err := call[api.ListPodSandboxResponse](ctx, c, "ListPodSandbox", &api.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("ask %s for its pods: %w", c.Name, err)
	}
	containers, err := call[api.ListContainersResponse](ctx, c, "ListContainers", &api.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("ask %s for its containers: %w", c.Name, err)
	}
	within := map[string][]Container{}
	for _, one := range containers.Containers {
		within[one.PodSandboxId] = append(within[one.PodSandboxId], Container{
			ID:      one.Id,
			Running: one.State == api.ContainerState_CONTAINER_RUNNING,
			Grace:   Grace(one.Annotations[GraceAnnotation]),
		})
	}
	var all []Sandbox
	for _, item := range listed.Items {
		all = append(all, Sandbox{
			ID:         item.Id,
			Namespace:  item.GetMetadata().GetNamespace(),
			Name:       item.GetMetadata().GetName(),
			Containers: within[item.Id],
			Static:     item.Annotations[SourceAnnotation] == "file",
			Ready:      item.State == api.PodSandboxState_SANDBOX_READY,
		})
	}
	return all, nil
}

// End gives the containers their time to end, stops the sandbox, which frees its network, and removes it.
func (c *Client) End(ctx context.Context, s Sandbox) error {
	// A container that does not stop here is killed with its sandbox, which reports any failure.
	_ = s.StopAll(func(container Container) error {
		request := &api.StopContainerRequest{ContainerId: container.ID, Timeout: int64(container.Grace.Seconds())}
		_, err := call[api.StopContainerResponse](ctx, c, "StopContainer", request)
		return err
	})
	if _, err := call[api.StopPodSandboxResponse](ctx, c, "StopPodSandbox", &api.StopPodSandboxRequest{PodSandboxId: s.ID}); err != nil {
		return fmt.Errorf("stop the pod %s: %w", s.Pod(), err)
	}
	if _, err := call[api.RemovePodSandboxResponse](ctx, c, "RemovePodSandbox", &api.RemovePodSandboxRequest{PodSandboxId: s.ID}); err != nil {
		return fmt.Errorf("remove the pod %s: %w", s.Pod(), err)
	}
	return nil
}

// HasVanished reports whether a container has ended without the runtime seeing how. One that has been removed has not.
func (c *Client) HasVanished(ctx context.Context, container Container) bool {
	answer, err := call[api.ContainerStatusResponse](ctx, c, "ContainerStatus", &api.ContainerStatusRequest{ContainerId: container.ID})
	status := answer.GetStatus()
	return err == nil && (status.GetState() == api.ContainerState_CONTAINER_UNKNOWN || status.GetReason() == "Unknown")
}
