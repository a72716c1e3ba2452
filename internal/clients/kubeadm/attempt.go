package kubeadm

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/host"
)

// AttemptPath is there from the start of our own init or join until that has succeeded. It is on the node, and
// not in a state directory, so that any run finds it. It lists which of kubeadm's files were there before.
const AttemptPath = Dir + "/trueup-unfinished"

const attemptNotice = "# trueup has begun to run kubeadm here, and finishes that in its next run. These files were there before:\n"

// products are the globs of the files that an init or a join writes.
var products = []string{
	Dir + "/*.conf", Dir + "/pki/*.*", Dir + "/pki/etcd/*.*", Dir + "/manifests/etcd.yaml", serverManifest,
	Dir + "/manifests/kube-controller-manager.yaml", Dir + "/manifests/kube-scheduler.yaml",
	"/var/lib/kubelet/config.yaml", kubelet.KubeadmFlags, kubelet.InstanceConfig, "/var/lib/kubelet/pki/kubelet-client*",
}

func produced() (paths []string) {
	for _, glob := range products {
		matches, _ := filepath.Glob(glob) // the patterns are ours
		paths = append(paths, matches...)
	}
	return paths
}

// Attempt is an init or a join of ours that has not been seen to succeed.
type Attempt struct{ before []string }

// FindAttempt returns nil if there is none.
func FindAttempt(h *host.Reader) (*Attempt, error) {
	data, err := h.ReadFile(AttemptPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &Attempt{before: strings.Split(string(data), "\n")}, err
}

// Begin notes an attempt.
func Begin(ctx context.Context, w *host.Writer) error {
	if err := w.MkdirAll(Dir); err != nil {
		return err
	}
	text := attemptNotice + strings.Join(produced(), "\n") + "\n"
	return w.WriteFile(ctx, AttemptPath, host.Put{Content: host.Bytes([]byte(text))})
}

// Reset removes the files that the attempt has made, and no others. Unlike kubeadm reset, it leaves etcd's data, the
// pods, and what was put there for it. With keepsKeys, the keys that are the cluster's identity stay too.
func (a *Attempt) Reset(w *host.Writer, keepsKeys bool) error {
	var errs []error
	for _, path := range produced() {
		stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		isIdentity := slices.Contains([]string{"ca", "sa", "front-proxy-ca"}, stem)
		if !slices.Contains(a.before, path) && (!keepsKeys || !isIdentity) {
			errs = append(errs, w.Remove(path))
		}
	}
	return errors.Join(errs...)
}
