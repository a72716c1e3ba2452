package states

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trueup/internal/clients/kubeadm"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The release of a node that kubeadm has joined, and the upgrade to it.
//
// It runs `kubeadm upgrade apply` on the first control plane, and `kubeadm upgrade node` on any other node. Then it drains the node, restarts kubelet, checks the
// pods as [the switch](kubernetes-node.md#the-switch) does, and uncordons. Skipping a minor version is refused, and so is a worker that would pass the API server.
// A run that is cut off is finished by the next. It installs no program: `builtin/kubelet` does, between the three phases.
//
//	kubeadm_upgrade "node" {
//	  version = "1.34.3"
//	}
type kubeadmUpgrade struct {
	resource.HoldsNothing
	// The release. A node that has not joined is left alone.
	Version string `arg:"version,required,quoted,public"`
	// The part to carry out: `"check"` only refuses; `"node"` needs the new kubeadm, and ends with the drain; `"kubelet"` needs the new kubelet, and does the rest.
	Phase string `arg:"phase" default:"all" enum:"all,check,node,kubelet"`
	// kubeadm's `UpgradeConfiguration`, from 1.31 on.
	Config kubeadmConfig `arg:"config"`
	// A command to run before kubelet is replaced. It has `NODE_NAME`, and `KUBECONFIG` if that is given.
	Drain *resource.Program `arg:"drain"`
	// A command to run once the node works again.
	Uncordon *resource.Program `arg:"uncordon"`
	// A kubeconfig for those two commands.
	Kubeconfig string `arg:"kubeconfig,path"`
	// How long the pods may take to run under the new kubelet.
	Patience time.Duration `arg:"patience" default:"5m"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
} = (*kubeadmUpgrade)(nil)

var kubernetesRelease = lazy.Regexp(`^v?1\.\d+\.\d+$`)

// upgradeMemo is an upgrade that kubeadm has done its part of. It is a stored format.
type upgradeMemo struct {
	To string `json:"to"`
	// Before is what worked once the node had been drained, and is nil until then.
	Before *nodeHealth `json:"before"`
}

const upgradeKey = "the upgrade of " + kubeletUnit

func (*kubeadmUpgrade) Traits() resource.Traits {
	return resource.Traits{NeedsRunningMachine: true, MayDisrupt: true}
}

func (u *kubeadmUpgrade) Validate(known resource.Known) error {
	_, err := u.Config.documents(kubeadm.UpgradeKind)
	if !known.IsLate("version") && !kubernetesRelease().MatchString(u.Version) {
		return errors.Join(err, resource.BadArg("version", `it must be one release, such as "1.34.3"`))
	}
	u.Version = kubelet.Release(u.Version)
	return err
}

// nodeUpgrade takes a node to another release.
type nodeUpgrade struct {
	*kubeadmUpgrade
	host    *host.Reader
	kubelet *kubelet.Kubelet
	node    kubeadm.Node
	running string
	memo    upgradeMemo
}

func (u *kubeadmUpgrade) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	node, err := kubeadm.ReadNode(h)
	if err != nil || !node.Joined {
		return nil, err
	}
	if byKubeadm, err := h.Exists(kubelet.KubeadmFlags); err != nil || !byKubeadm {
		return nil, err
	}
	if attempt, err := kubeadm.FindAttempt(h); err != nil || attempt != nil {
		return nil, err
	}
	n := &nodeUpgrade{kubeadmUpgrade: u, host: h, node: node}
	n.kubelet, err = kubelet.Read(ctx, h, kubeletUnit, "")
	if err != nil {
		return nil, err
	}
	n.running = n.kubelet.RunningVersion(ctx)
	n.memo, err = resource.Recall[upgradeMemo](ctx, upgradeKey)
	if err != nil {
		return nil, err
	}
	return n.plan(ctx)
}

// from returns the oldest release on the node.
func (n *nodeUpgrade) from() string {
	if server := n.node.ServerRelease; server != "" && (n.running == "" || kubeadm.Minor(server) < kubeadm.Minor(n.running)) {
		return server
	}
	return n.running
}

func (n *nodeUpgrade) takes(phase string) bool { return n.Phase == phase || n.Phase == "all" }

func (n *nodeUpgrade) plan(ctx context.Context) ([]resource.Change, error) {
	var all steps
	needsKubeadm := n.from() != "" && n.from() != n.Version && n.memo.To != n.Version
	if needsKubeadm && n.Phase != "kubelet" {
		call, err := n.chooseCall(ctx)
		if err != nil {
			return nil, err
		}
		if n.takes("node") {
			summary := fmt.Sprintf("upgrade from %s to %s with kubeadm upgrade %s", n.from(), n.Version, call.Args[1])
			all.then(n.step(summary, nil, func(ctx context.Context) error { return n.runKubeadm(ctx, call) }))
		}
	}
	if !needsKubeadm && n.memo.To == "" {
		return nil, nil
	}
	if n.takes("node") && (needsKubeadm || n.memo.Before == nil) {
		summary := "note the pods that run"
		if n.Drain != nil {
			summary = "drain"
		}
		all.then(n.step(summary, n.Drain, n.drain))
	}
	if n.takes("kubelet") {
		all.then(n.step("check that kubelet "+n.Version+" stays up and that its pods run", nil, n.verify))
		if n.Uncordon != nil {
			all.then(n.step("uncordon", n.Uncordon, n.uncordon))
		}
	}
	return all.result()
}

func (n *nodeUpgrade) step(summary string, hook *resource.Program, do func(context.Context) error) resource.Change {
	return resource.Change{Summary: summary, Text: hookText(hook), Action: true, Disrupts: true, Apply: func(ctx context.Context, _ *host.Writer) error { return do(ctx) }}
}

// chooseCall refuses an upgrade that cannot be, and otherwise returns kubeadm's part of it.
func (n *nodeUpgrade) chooseCall(ctx context.Context) (call kubeadm.Call, _ error) {
	if err := kubeadm.CheckStep(n.from(), n.Version); err != nil {
		return call, err
	}
	server, err := kubeadm.Connect(n.host)
	if err != nil {
		return call, err
	}
	ask := server.Release
	if n.node.IsControlPlane {
		ask = server.ClusterRelease
	}
	reached, err := ask(ctx)
	call.Args = []string{"upgrade", "node"}
	switch {
	case err != nil:
		return call, fmt.Errorf("the node stays at %s, since the cluster's release is not known: %w", n.from(), err)
	case !n.node.IsControlPlane && kubeadm.Minor(reached) < kubeadm.Minor(n.Version):
		return call, fmt.Errorf("the API server has %s, which kubelet %s would pass; upgrade the control planes first", reached, n.Version)
	case n.node.IsControlPlane && !kubelet.AtLeast(reached, n.Version):
		call.Args = []string{"upgrade", "apply", "v" + n.Version, "--yes"}
	}
	if n.Config != "" {
		call.Config, _ = n.Config.documents(kubeadm.UpgradeKind) // Validate has checked it
	}
	return call, nil
}

func (n *nodeUpgrade) runKubeadm(ctx context.Context, call kubeadm.Call) error {
	release, err := kubeadm.Release(ctx, n.host)
	if err != nil {
		return err
	}
	if release != n.Version {
		return fmt.Errorf("kubeadm is %s; install %s first, as builtin/kubelet does", release, n.Version)
	}
	if err := call.Run(ctx, n.host, release); err != nil {
		return err
	}
	n.memo = upgradeMemo{To: n.Version}
	return resource.Remember(ctx, upgradeKey, &n.memo)
}

func (n *nodeUpgrade) drain(ctx context.Context) error {
	if err := runHook(ctx, n.host, "drain", n.Drain, hookEnv(n.kubelet.NodeName(), n.Kubeconfig)); err != nil {
		return fmt.Errorf("kubelet stays at %s, and the next apply tries this again: %w", n.running, err)
	}
	n.memo.Before = new(inspectNode(ctx, n.kubelet, n.kubelet.Chain.Runtime))
	return resource.Remember(ctx, upgradeKey, &n.memo)
}

func (n *nodeUpgrade) verify(ctx context.Context) error {
	switch {
	case n.memo.Before == nil:
		return errors.New(`the phase "node" must come first`)
	case n.kubelet.Version != n.Version:
		return fmt.Errorf("kubelet's program is %s; install %s, and apply again", n.kubelet.Version, n.Version)
	case n.running != n.Version || !n.kubelet.Unit.Active():
		if err := kubeletJob(ctx, n.host, systemd.Restart); err != nil {
			return err
		}
	}
	err := n.awaitCluster(ctx)
	if err == nil {
		err = verifyNode(ctx, n.host, n.kubelet, n.kubelet.Chain, *n.memo.Before, n.Patience)
	}
	if err != nil {
		return fmt.Errorf("%w\nthe node has not been uncordoned, and the next apply checks it again", err)
	}
	if n.Uncordon != nil {
		return nil
	}
	return resource.Remember[upgradeMemo](ctx, upgradeKey, nil)
}

// controlPlaneSettle is how long the API server must stay ready, since a new kubelet may start the static pods again.
const controlPlaneSettle = 20 * time.Second

// awaitCluster waits until the cluster has heard from the new kubelet.
func (n *nodeUpgrade) awaitCluster(ctx context.Context) error {
	server, err := kubeadm.Connect(n.host)
	if err != nil {
		return err
	}
	failed := time.Now()
	return poll(ctx, n.Patience, func(ctx context.Context) error {
		if err := server.CheckNode(ctx, n.kubelet.NodeName(), n.Version); err != nil {
			failed = time.Now()
			return err
		}
		if n.node.IsControlPlane && time.Since(failed) < min(controlPlaneSettle, n.Patience/2) {
			return errors.New("the API server has only just become ready")
		}
		return nil
	})
}

func (n *nodeUpgrade) uncordon(ctx context.Context) error {
	if err := runHook(ctx, n.host, "uncordon", n.Uncordon, hookEnv(n.kubelet.NodeName(), n.Kubeconfig)); err != nil {
		return fmt.Errorf("the node works at %s, and the next apply tries this again: %w", n.Version, err)
	}
	return resource.Remember[upgradeMemo](ctx, upgradeKey, nil)
}
