package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The conditions that every runtime reports.
const (
	RuntimeReady = api.RuntimeReady
	NetworkReady = api.NetworkReady
)

// Condition is one thing that a runtime says of itself.
type Condition struct {
	Type    string `json:"type"`
	Status  bool   `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Status is how a runtime is, and how it is set up.
type Status struct {
	Conditions []Condition
	Handlers   []string
	// CgroupDriver is empty if the runtime does not tell.
	CgroupDriver string
	// TellsDriver means that it answers RuntimeConfig, from which a recent kubelet takes its own driver.
	TellsDriver bool
	// Config is the JSON in which containerd reports its settings.
	Config string
}

// Holds fails unless the condition is reported, and true.
func (s Status) Holds(condition string) error {
	for _, c := range s.Conditions {
		if c.Type == condition && c.Status {
			return nil
		}
		if c.Type == condition {
			return fmt.Errorf("%s is false: %s: %s", condition, c.Reason, c.Message)
		}
	}
	return fmt.Errorf("it does not report %s", condition)
}

// containerdConfig is the part of containerd's verbose status that stands in for the calls it lacks before 2.0.
type containerdConfig struct {
	Containerd struct {
		Runtimes map[string]struct{ Options struct{ SystemdCgroup bool } }
	}
}

// Status asks the runtime about itself.
func (c *Client) Status(ctx context.Context) (Status, error) {
	answer, err := call[api.StatusResponse](ctx, c, "Status", &api.StatusRequest{Verbose: true})
	if err != nil {
		return Status{}, fmt.Errorf("ask %s for its status: %w", c.Name, err)
	}
	s := statusFrom(answer)
	// Older runtimes lack this call.
	told, err := call[api.RuntimeConfigResponse](ctx, c, "RuntimeConfig", &api.RuntimeConfigRequest{})
	if err == nil && told.Linux != nil {
		s.TellsDriver = true
		s.CgroupDriver = "cgroupfs"
		if told.Linux.CgroupDriver == api.CgroupDriver_SYSTEMD {
			s.CgroupDriver = "systemd"
		}
	}
	return s, nil
}

func statusFrom(answer *api.StatusResponse) Status {
	s := Status{Config: answer.Info["config"]}
	for _, c := range answer.GetStatus().GetConditions() {
		s.Conditions = append(s.Conditions, Condition{Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message})
	}
	for _, handler := range answer.RuntimeHandlers {
		if handler.Name != "" { // the default one is listed again, without a name
			s.Handlers = append(s.Handlers, handler.Name)
		}
	}
	var config containerdConfig
	if json.Unmarshal([]byte(s.Config), &config) == nil && len(config.Containerd.Runtimes) > 0 {
		s.Handlers = slices.Collect(maps.Keys(config.Containerd.Runtimes))
		s.CgroupDriver = "cgroupfs"
		for _, handler := range config.Containerd.Runtimes { // only runc's shim has the option
			if handler.Options.SystemdCgroup {
				s.CgroupDriver = "systemd"
			}
		}
	}
	slices.Sort(s.Handlers)
	return s
}

// Ready fails unless the runtime says that it can run pods. Its network is not asked about: that
// is not ready until a cluster has put a CNI configuration in place.
func (c *Client) Ready(ctx context.Context) error {
	s, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if err := s.Holds(RuntimeReady); err != nil {
		return fmt.Errorf("%s is not ready: %w", c.Name, err)
	}
	return nil
}
