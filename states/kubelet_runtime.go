package states

import (
	"context"
	"fmt"
	"strings"
	"time"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The container runtime that kubelet talks to, and the move to it from another.
//
// It sets the endpoint wherever this kubelet reads it, with the flags that its version takes. For a
// kubelet that runs, that is a switch: it ends with the node's pods running on the new runtime, or
// puts the old one back and fails. A run that is cut off is finished by the next. The runtime must be
// up by then; `builtin/kubernetes-node` ensures that, and [its page](kubernetes-node.md) has the steps.
//
//	kubelet_runtime "node" {
//	  runtime    = "containerd"
//	  extra_args = ["--max-pods=50"]
//	}
type kubeletRuntime struct {
	kubeletArgs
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
	resource.Implier
	resource.Considerate
	resource.Preparer
} = (*kubeletRuntime)(nil)

func (r *kubeletRuntime) Validate(known resource.Known) error {
	if r.Patience == 0 && !known.IsLate("patience") {
		return resource.BadArg("patience", "it must be more than zero")
	}
	return r.kubeletArgs.Validate(known)
}

func (*kubeletRuntime) Traits() resource.Traits {
	return resource.Traits{NeedsRunningMachine: true, MayDisrupt: true}
}

func (r *kubeletRuntime) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("runtime of").Named(r.unit())}},
		Needs:  append(r.needs(), packageNeed("kubectl")...),
	}
}

func (r *kubeletRuntime) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	var managed []resource.Managed
	if r.Proxy != nil && r.Proxy.Unit != "" {
		managed = wholly(append(systemd.LinksOf(h, kubelet.ProxyUnit), adminUnitDir+"/"+kubelet.ProxyUnit)...)
	}
	for _, path := range systemd.FilesOf(h, r.unit()) { // kubelet's flags may be in any of them
		managed = append(managed, resource.Managed{Path: path, Own: resource.Presence})
	}
	return managed
}

func (r *kubeletRuntime) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	k, err := kubelet.Read(ctx, h, r.unit(), r.FlagsFile)
	if err != nil {
		return nil, err
	}
	if err := r.checkVersionsMatch(k, &kubelet.Link{Name: r.Runtime}); err != nil {
		return nil, err
	}
	var files steps
	files.add(r.rewrites(h, k, r.want()))
	if r.Proxy != nil && r.Proxy.Unit != "" {
		unit, err := planOwned(h, "/etc/systemd/system/"+kubelet.ProxyUnit, present, r.Proxy.Unit, 0o644)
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
		if moving {
			warnOfClusterTasks(ctx, cluster, resumed)
		}
		return nil, nil
	}

	change := resource.Change{
		Summary: "tell the cluster, once it answers",
		Missing: missingProgram(h, "kubectl", "kubectl"),
		Apply:   func(ctx context.Context, _ *host.Writer) error { return r.doClusterTasks(ctx, cluster) },
	}
	found, err := h.Exists(r.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if joiner, joins := r.declared.Claimant(clusterOf.Named(r.unit())); !found && joins && !k.Configured {
		event.Note(ctx, "the cluster is told in the next run, since "+r.Kubeconfig+" waits on "+joiner.Address)
		return nil, nil
	}
	if !found {
		change.Missing = append(change.Missing, missingPath(r.Kubeconfig, "the kubeconfig "+r.Kubeconfig+" does not exist"))
	}
	if change.Missing != nil {
		return []resource.Change{change}, nil
	}

	tasks, err := cluster.Pending(ctx)
	// The API server may be one of this node's pods, and down until the switch is over.
	mayBeDown := resumed || (moving && !k.Unit.Active())
	switch {
	case err != nil && !mayBeDown:
		return nil, err
	case err == nil && tasks == nil:
		return nil, nil
	case tasks != nil:
		var summaries []string
		for _, task := range tasks {
			summaries = append(summaries, task.Summary)
		}
		change.Summary = strings.Join(summaries, ", ")
	}
	return []resource.Change{change}, nil
}

// warnOfClusterTasks shows the kubectl commands that the user must run, since there is no kubeconfig.
func warnOfClusterTasks(ctx context.Context, cluster kubelet.Cluster, resumed bool) {
	tasks := cluster.Assumed()
	if resumed { // kubelet's files no longer show what the cluster was last told
		tasks = cluster.All()
	}
	if tasks == nil {
		return
	}
	text := "Give a kubeconfig, or run this once the node has been changed:"
	for _, task := range tasks {
		text += "\n" + task.String()
	}
	event.Warn(ctx, "The cluster has yet to be told", text)
}

// doClusterTasks waits for the cluster to answer, and then does what is pending there.
func (r *kubeletRuntime) doClusterTasks(ctx context.Context, cluster kubelet.Cluster) error {
	notTold := func(err error) error {
		return fmt.Errorf("the node is on %s, but the cluster has not been told: %w", r.chain(), err)
	}
	var tasks []kubelet.Task
	err := poll(ctx, r.Patience, func(ctx context.Context) (err error) {
		tasks, err = cluster.Pending(ctx)
		return err
	})
	if err != nil {
		return notTold(err)
	}
	for _, task := range tasks {
		if err := cluster.Do(ctx, task); err != nil {
			return notTold(err)
		}
	}
	return nil
}
