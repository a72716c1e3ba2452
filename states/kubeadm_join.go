package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/kubeadm"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// This node's place in a cluster, as a worker or as a further control plane.
//
// It runs `kubeadm join` unless the node has joined, whoever has done that; the token is not needed afterwards. A node of another cluster, or with the other role,
// is an error and is never reset. An attempt of its own that was cut off is finished if the node got in, and otherwise has its files removed and is made again.
// Tokens are in no argument or output. [Clusters](clusters.md) has the whole way.
//
//	kubeadm_join "cluster" {
//	  server       = "control.example.com:6443"
//	  token        = "abcdef.0123456789abcdef"
//	  ca_cert_hash = "sha256:7e3f6c1a52d84b09a1c6e2f7d5b3a8904c1e6f2d7b5a39c08e4d1f6a2b7c5d93"
//	}
type kubeadmJoin struct {
	// The API server, as `host:port`.
	Server string `arg:"server"`
	kubeadmSecrets
	// What identifies the cluster: the output of that name of its `kubeadm_init`.
	CAHashes resource.Strings `arg:"ca_cert_hash"`
	// Whether it joins as a control plane, as it also does with a `certificate_key`.
	ControlPlane bool `arg:"control_plane" default:"false"`
	// kubeadm's `JoinConfiguration`, to which the other arguments add. `kind` and `apiVersion` may be left out.
	Config kubeadmConfig `arg:"config"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*kubeadmJoin)(nil)

var caHash = lazy.Regexp(`^sha256:[0-9a-fA-F]{64}$`)

func (j *kubeadmJoin) Validate(resource.Known) error {
	_, err := j.Config.documents(kubeadm.JoinKind)
	errs := []error{err, j.validate()}
	if _, err := hostPort(j.Server); j.Server != "" && (err != nil || strings.Contains(j.Server, "/") || !strings.Contains(j.Server, ":")) {
		errs = append(errs, resource.BadArg("server", `it must be host:port, such as "control.example.com:6443"`))
	}
	if slices.ContainsFunc(j.CAHashes, func(hash string) bool { return !caHash().MatchString(hash) }) {
		errs = append(errs, resource.BadArg("ca_cert_hash", `it must be "sha256:" and 64 hexadecimal digits`))
	}
	return errors.Join(errs...)
}

// documents returns the config, with what the other arguments say.
func (j *kubeadmJoin) documents() kubeadm.Config {
	config, _ := j.Config.documents(kubeadm.JoinKind) // Validate has checked it
	join := config[0]
	if j.Server != "" {
		join.In("discovery", "bootstrapToken")["apiServerEndpoint"] = j.Server
	}
	if len(j.CAHashes) > 0 {
		join.In("discovery", "bootstrapToken")["caCertHashes"] = []string(j.CAHashes)
	}
	switch {
	case j.Token == "":
	case join.Has("discovery", "file"):
		join.In("discovery")["tlsBootstrapToken"] = j.Token
	default:
		join.In("discovery", "bootstrapToken")["token"] = j.Token
	}
	if j.ControlPlane {
		join.In("controlPlane")
	}
	if j.CertificateKey != "" {
		join.In("controlPlane")["certificateKey"] = j.CertificateKey
	}
	return config
}

func (j *kubeadmJoin) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	node, err := kubeadm.ReadNode(h)
	if err != nil {
		return nil, err
	}
	attempt, err := kubeadm.FindAttempt(h)
	if err != nil {
		return nil, err
	}
	config := j.documents()
	if node.Joined {
		if err := checkMembership(node, config[0]); err != nil || attempt == nil {
			return nil, err
		}
		return kubeadmChange(h, "finish the join that was cut off", config, finishJoin), nil
	}
	if !config[0].Has("discovery", "file") && !config[0].Has("discovery", "bootstrapToken", "token") {
		return nil, errors.New("this node has yet to join, which takes a token")
	}
	if attempt == nil {
		return kubeadmChange(h, "join the cluster as a "+roleName(config[0].Has("controlPlane")), config, join), nil
	}
	return kubeadmChange(h, "remove the files of the join that was cut off, and join again", config, func(ctx context.Context, r kubeadmRun) error {
		return joinAgain(ctx, r, attempt)
	}), nil
}

func roleName(isControlPlane bool) string {
	if isControlPlane {
		return "control plane"
	}
	return "worker"
}

// checkMembership fails if a node has joined otherwise than the config says.
func checkMembership(node kubeadm.Node, join kubeadm.Document) error {
	const remedy = "and is never reset; correct the block, or drain the node and run kubeadm reset yourself"
	hashes := join.Texts("discovery", "bootstrapToken", "caCertHashes")
	isDeclared := func(hash string) bool { return slices.Contains(node.CAHashes, strings.ToLower(hash)) }
	if hashes != nil && node.CAHashes != nil && !slices.ContainsFunc(hashes, isDeclared) {
		return fmt.Errorf("this node is in another cluster, whose CA has the hash %s, %s", node.CAHashes[0], remedy)
	}
	if node.IsControlPlane != join.Has("controlPlane") {
		return fmt.Errorf("this node has joined as a %s, %s", roleName(node.IsControlPlane), remedy)
	}
	return nil
}

func join(ctx context.Context, r kubeadmRun) error {
	if err := r.begin(ctx, "join"); err != nil {
		return err
	}
	return unfinished(r.call(ctx, []string{"preflight"}, "join"))
}

func joinAgain(ctx context.Context, r kubeadmRun, attempt *kubeadm.Attempt) error {
	if err := kubeletJob(ctx, r.w.Reader, systemd.Stop); err != nil {
		return err
	}
	node, err := kubeadm.ReadNode(r.w.Reader) // until now, kubelet could still get in
	if err != nil {
		return err
	}
	if node.Joined {
		return finishJoin(ctx, r)
	}
	if err := errors.Join(attempt.Reset(r.w, false), r.w.Remove(kubeadm.AttemptPath)); err != nil {
		return err
	}
	return join(ctx, r)
}

// finishJoin does what follows once kubelet has its credentials.
func finishJoin(ctx context.Context, r kubeadmRun) error {
	if err := kubeletJob(ctx, r.w.Reader, systemd.Start); err != nil {
		return err
	}
	k, err := kubelet.Read(ctx, r.w.Reader, kubeletUnit, "")
	if err != nil {
		return err
	}
	if hasOwn, _ := r.w.Exists(kubelet.InstanceConfig); !hasOwn { // if it cannot be seen, the annotation does no harm
		err = poll(ctx, 2*time.Minute, func(ctx context.Context) error {
			server, err := kubeadm.Connect(r.w.Reader)
			if err != nil {
				return err
			}
			return server.NoteSocket(ctx, k.NodeName(), k.Chain.Endpoint())
		})
	}
	if err == nil && r.config[0].Has("controlPlane") {
		err = r.call(ctx, []string{"preflight", "control-plane-prepare", "check-etcd", "kubelet-start"}, "join")
	}
	if err != nil {
		return unfinished(err)
	}
	return r.w.Remove(kubeadm.BootstrapConfig) // it has the token
}
