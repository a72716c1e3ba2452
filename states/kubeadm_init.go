package states

import (
	"context"
	"errors"
	"slices"

	"trueup/internal/clients/kubeadm"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A new cluster, with this node as its first control plane.
//
// It runs `kubeadm init` unless the node is a control plane already, whoever has made it one. An attempt of its own that was cut off is finished,
// with the same CA and etcd. The config counts only then: a later change to the cluster's part of it gets a warning.
// Tokens are in no file, argument or output. [Clusters](clusters.md) has the whole way.
//
//	kubeadm_init "cluster" {
//	  config = { networking = { podSubnet = "10.244.0.0/16" } }
//	}
type kubeadmInit struct {
	// kubeadm's config: one object with the keys of an `InitConfiguration` and a `ClusterConfiguration`, or a list of documents that have a `kind`.
	// `apiVersion` follows kubeadm, and so does `kubernetesVersion`.
	Config kubeadmConfig `arg:"config"`
	kubeadmSecrets

	// What identifies the cluster to a `kubeadm_join`.
	CAHash string `out:"ca_cert_hash"`
	// The path of the administrator's kubeconfig.
	Kubeconfig string `out:"kubeconfig"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*kubeadmInit)(nil)

// initMemo says what a cluster was made with. It is a stored format.
type initMemo struct {
	CAHash string `json:"ca_cert_hash"`
	Digest string `json:"digest"`
}

const initKey = "the config of kubeadm init"

func (i *kubeadmInit) Validate(resource.Known) error {
	_, err := i.Config.documents(kubeadm.InitKind)
	return errors.Join(err, i.validate())
}

func (i *kubeadmInit) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	node, err := kubeadm.ReadNode(h)
	if err != nil {
		return nil, err
	}
	attempt, err := kubeadm.FindAttempt(h)
	config, _ := i.Config.documents(kubeadm.InitKind) // Validate has checked it
	switch {
	case err != nil:
		return nil, err
	case node.Joined && !node.IsControlPlane && (attempt == nil || node.Finished):
		return nil, errors.New("this node has joined a cluster as a worker, and is never reset; declare kubeadm_join, or run kubeadm reset yourself")
	case attempt != nil && node.Finished:
		return kubeadmChange(h, "finish the init that was cut off", config, i.finish), nil
	case attempt != nil:
		return kubeadmChange(h, "take up the init that was cut off", config, func(ctx context.Context, r kubeadmRun) error {
			return i.again(ctx, r, attempt)
		}), nil
	case !node.Joined:
		return kubeadmChange(h, "make a new cluster with kubeadm init", config, i.create), nil
	}
	i.Kubeconfig = kubeadm.AdminConfig
	i.CAHash = append(node.CAHashes, "")[0]
	memo, err := resource.Recall[initMemo](ctx, initKey)
	if memo.CAHash == i.CAHash && memo.Digest != "" && memo.Digest != config.ClusterDigest() {
		event.Warn(ctx, "The cluster was made with another config, and keeps that",
			"kubeadm reads it only once. Change the ConfigMaps kubeadm-config, kubelet-config and kube-proxy as its manual says.")
	}
	return nil, err
}

// complete adds to the config what the other arguments say, and the release that kubeadm would otherwise look up on the internet.
func (i *kubeadmInit) complete(r kubeadmRun) kubeadmRun {
	if cluster := r.config.Of(kubeadm.ClusterKind); !cluster.Has("kubernetesVersion") {
		cluster["kubernetesVersion"] = "v" + r.release
	}
	if i.Token != "" {
		r.config[0].SetToken(i.Token)
	}
	if i.CertificateKey != "" {
		r.config[0]["certificateKey"] = i.CertificateKey
	}
	return r
}

func (i *kubeadmInit) create(ctx context.Context, r kubeadmRun) error {
	r = i.complete(r)
	if err := r.begin(ctx, "init"); err != nil {
		return err
	}
	return i.run(ctx, r)
}

// again starts over, since the config may have been corrected. Every phase after the checks can be run twice.
func (i *kubeadmInit) again(ctx context.Context, r kubeadmRun, attempt *kubeadm.Attempt) error {
	r = i.complete(r)
	if err := r.config.Validate(ctx, r.w.Reader, r.release); err != nil {
		return err
	}
	if err := kubeletJob(ctx, r.w.Reader, systemd.Stop); err != nil {
		return err
	}
	if err := attempt.Reset(r.w, true); err != nil {
		return err
	}
	return i.run(ctx, r)
}

func (i *kubeadmInit) run(ctx context.Context, r kubeadmRun) error {
	args := []string{"init", "--skip-token-print", "--skip-certificate-key-print"}
	if r.config[0].Has("certificateKey") {
		args = append(args, "--upload-certs")
	}
	if err := r.call(ctx, []string{"preflight"}, args...); err != nil {
		return unfinished(err)
	}
	return i.remember(ctx, r)
}

// finish is for a cluster that works, and lacks at most its add-ons.
func (i *kubeadmInit) finish(ctx context.Context, r kubeadmRun) error {
	r = i.complete(r)
	if err := kubeletJob(ctx, r.w.Reader, systemd.Start); err != nil {
		return err
	}
	for addon, key := range map[string]string{"coredns": "dns", "kube-proxy": "proxy"} {
		isSkipped := slices.ContainsFunc(r.config[0].Texts("skipPhases"), among("addon", "addon/"+addon))
		if isSkipped || r.config.Of(kubeadm.ClusterKind).IsTrue(key, "disabled") {
			continue
		}
		if err := r.call(ctx, nil, "init", "phase", "addon", addon); err != nil {
			return unfinished(err)
		}
	}
	return i.remember(ctx, r)
}

func (i *kubeadmInit) remember(ctx context.Context, r kubeadmRun) error {
	node, err := kubeadm.ReadNode(r.w.Reader)
	if err != nil {
		return err
	}
	return resource.Remember(ctx, initKey, &initMemo{CAHash: append(node.CAHashes, "")[0], Digest: r.config.ClusterDigest()})
}
