// Package kubeadm drives kubeadm, and tells from a node's files and from its cluster what kubeadm has done there.
package kubeadm

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// The files that kubeadm leaves on a node.
const (
	Dir             = "/etc/kubernetes"
	AdminConfig     = Dir + "/admin.conf"
	KubeletConfig   = Dir + "/kubelet.conf"
	BootstrapConfig = Dir + "/bootstrap-kubelet.conf"
	caCertificate   = Dir + "/pki/ca.crt"
	serverManifest  = Dir + "/manifests/kube-apiserver.yaml"
)

var (
	// secrets matches a bootstrap token, and a key for the certificates with what names it.
	secrets     = lazy.Regexp(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b|(?i)certificate[- ]?key\W+[0-9a-f]{32,}`)
	givenSecret = lazy.Regexp(`(?i)(?:token|certificateKey)": ?"([^"]{4,})"`)
	serverImage = lazy.Regexp(`(?m)^\s*(?:- )?image:\s*\S+:v?(\d+\.\d+\.\d+)`)
)

// Release asks kubeadm for its own.
func Release(ctx context.Context, h *host.Reader) (string, error) {
	out, err := h.Output(ctx, host.Tool("kubeadm", "version", "--output=short"))
	return kubelet.Release(out), err
}

// Call is one run of kubeadm.
type Call struct {
	Args []string
	// Config may be nil. It is in no file and among no arguments, since it may have tokens.
	Config Config
	// Skip names phases to leave out, besides those that the config does.
	Skip []string
}

// Run runs a release of kubeadm. An error has the end of its output, without secrets.
func (c Call) Run(ctx context.Context, h *host.Reader, release string) error {
	command := host.Tool(append([]string{"kubeadm"}, c.Args...)...)
	text := c.Config.text(release, c.Skip)
	if c.Config != nil {
		path, free, err := host.InMemory(strings.NewReader(text))
		if err != nil {
			return err
		}
		defer free()
		command.Argv = append(command.Argv, "--config", path)
	}
	out, err := h.Run(ctx, command)
	if err == nil {
		err = out.Err("kubeadm " + strings.Join(c.Args, " "))
	}
	if err == nil {
		return nil
	}
	message := secrets().ReplaceAllString(err.Error(), "(sensitive)")
	for _, match := range givenSecret().FindAllStringSubmatch(text, -1) { // kubeadm quotes one that is malformed
		message = strings.ReplaceAll(message, match[1], "(sensitive)")
	}
	return errors.New(message)
}

// Validate fails for a key that kubeadm would only warn of. Before 1.28 it cannot be asked.
func (c Config) Validate(ctx context.Context, h *host.Reader, release string) error {
	if !kubelet.AtLeast(release, "1.28") {
		return nil
	}
	return Call{Args: []string{"config", "validate"}, Config: c}.Run(ctx, h, release)
}

// Node is what a node's files say of its place in a cluster.
type Node struct {
	// Joined means that kubelet has its credentials, and Finished that they are its own, which it renews.
	Joined, Finished bool
	IsControlPlane   bool
	// ServerRelease is that of its API server, if its image tells.
	ServerRelease string
	// CAHashes identify the cluster, as kubeadm join takes them.
	CAHashes []string
}

// ReadNode looks at this node.
func ReadNode(h *host.Reader) (Node, error) {
	texts := map[string]string{}
	for _, path := range []string{KubeletConfig, serverManifest, caCertificate} {
		data, err := h.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Node{}, err
		}
		texts[path] = string(data)
	}
	n := Node{
		Joined: texts[KubeletConfig] != "", Finished: strings.Contains(texts[KubeletConfig], "client-certificate:"),
		IsControlPlane: texts[serverManifest] != "",
	}
	if match := serverImage().FindStringSubmatch(texts[serverManifest]); match != nil {
		n.ServerRelease = match[1]
	}
	for block, rest := pem.Decode([]byte(texts[caCertificate])); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			n.CAHashes = append(n.CAHashes, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
		}
	}
	return n, nil
}
