package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/kubelet"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The container runtime that kubelet talks to, and the move to it from another.
//
// It sets the endpoint wherever this kubelet reads it, with the flags that its version takes. For a
// kubelet that runs, that is a switch: it ends with the node's pods running on the new runtime, or
// puts the old one back and fails. A run that is cut off is finished by the next. The runtime must be
// up by then; `builtin/kubernetes-node` sees to that, and [its page](kubernetes-node.md) has the steps.
//
//	kubelet_runtime "node" {
//	  runtime    = "containerd"
//	  extra_args = ["--max-pods=50"]
//	}
type kubeletRuntime struct {
	pairing
	// A command to run before any pod is ended. It has `NODE_NAME`, and `KUBECONFIG` if that is given.
	Drain *resource.Program `arg:"drain"`
	// A command to run once the node works again, on whichever runtime.
	Uncordon *resource.Program `arg:"uncordon"`
	// A kubeconfig with which kubectl may change the node and create a RuntimeClass. Without this,
	// those commands are reported.
	Kubeconfig string `arg:"kubeconfig,path"`
	// How long the pods may take to come back, pulls included.
	Patience time.Duration `arg:"patience" default:"5m"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Preparer
} = (*kubeletRuntime)(nil)

func (r *kubeletRuntime) Validate(known resource.Known) error {
	if r.Patience == 0 && !known.IsLate("patience") {
		return resource.BadArg("patience", "it must be more than zero")
	}
	return r.pairing.Validate(known)
}

func (r *kubeletRuntime) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("runtime of").Named(r.unit())}},
		Needs:  append(r.needs(), packageNeed("kubectl")...),
	}
}

func (r *kubeletRuntime) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	k, err := kubelet.Read(ctx, h, r.unit(), r.FlagsFile)
	if err != nil {
		return nil, err
	}
	if err := r.mismatch(k, &kubelet.Link{Name: r.Runtime}); err != nil {
		return nil, err
	}
	var files steps
	files.add(r.rewrites(h, k, r.want()))
	if r.Proxy != nil && r.Proxy.Unit != "" {
		unit, err := planOwned(h, "/etc/systemd/system/"+kubelet.ProxyUnit, present, r.Proxy.Unit, 0o644, nil)
		for i := range unit {
			unit[i].Makes = append(unit[i].Makes, resource.UnitFile.Named(kubelet.ProxyUnit))
		}
		files.add(unit, err)
	}
	if files.err != nil {
		return nil, files.err
	}
	s, err := newSwitch(ctx, h, r, k, files.changes)
	if err != nil {
		return nil, err
	}
	changes, err := s.plan(ctx)
	if err != nil {
		return nil, err
	}
	told, err := r.tellCluster(ctx, h, k, changes != nil, s.resumed)
	return append(changes, told...), err
}

// tellCluster plans what only the cluster can do, or reports it if that cannot be asked.
func (r *kubeletRuntime) tellCluster(ctx context.Context, h *host.Reader, k *kubelet.Kubelet, moving, resumed bool) ([]resource.Change, error) {
	cluster := r.cluster(k, r.Kubeconfig)
	if r.Kubeconfig == "" {
		tasks := cluster.Assumed()
		if resumed { // kubelet's files no longer show what the cluster was last told
			tasks = cluster.All()
		}
		if moving && tasks != nil {
			var lines []string
			for _, task := range tasks {
				lines = append(lines, task.String())
			}
			event.Warn(ctx, "The cluster has yet to be told", "Give a kubeconfig, or run this once the node has been changed:\n"+strings.Join(lines, "\n"))
		}
		return nil, nil
	}

	missing := missingProgram(h, "kubectl", "kubectl")
	if there, err := h.Exists(r.Kubeconfig); err != nil {
		return nil, err
	} else if !there {
		missing = append(missing, resource.Requirement{Thing: resource.Path.Named(r.Kubeconfig), Problem: "the kubeconfig " + r.Kubeconfig + " does not exist"})
	}
	tasks := []kubelet.Task(nil)
	err := errors.New("it cannot be asked yet")
	if missing == nil {
		tasks, err = cluster.Pending(ctx)
	}
	// The API server may be one of this node's pods, and down until the switch is over.
	if err != nil && missing == nil && !resumed && (!moving || k.Unit.Active()) {
		return nil, err
	}
	if err == nil && tasks == nil {
		return nil, nil
	}
	summaries := []string{"tell the cluster, once it answers"}
	for _, task := range tasks {
		summaries = append(summaries, task.Summary)
	}
	if tasks != nil {
		summaries = slices.Delete(summaries, 0, 1)
	}
	return []resource.Change{{Summary: strings.Join(summaries, ", "), Missing: missing, Apply: func(ctx context.Context, _ *host.Writer) error {
		var tasks []kubelet.Task
		err := poll(ctx, r.Patience, func(ctx context.Context) (err error) {
			tasks, err = cluster.Pending(ctx)
			return err
		})
		for _, task := range tasks {
			if err == nil {
				err = cluster.Do(ctx, task)
			}
		}
		if err != nil {
			return fmt.Errorf("the node is on %s, but the cluster has not been told: %w", r.chain(), err)
		}
		return nil
	}}}, nil
}
