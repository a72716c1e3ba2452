package boot

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/compat/cloudconfig"
)

func hostKeyPath(kind string) string { return "/etc/ssh/ssh_host_" + kind + "_key" }

func hasSSHD() bool {
	_, inEtc := os.Stat("/etc/ssh/sshd_config")
	_, inUsr := os.Stat("/usr/sbin/sshd")
	return inEtc == nil || inUsr == nil
}

// makeHostKeys gives a new instance SSH host keys of its own.
func (b *booter) makeHostKeys(plan *cloudconfig.Plan) (err error) {
	if plan.HostKeys.Delete {
		old, _ := filepath.Glob(hostKeyPath("*") + "*") // the pattern is ours
		for _, path := range old {
			err = errors.Join(err, os.Remove(path))
		}
	}
	if err != nil || !hasSSHD() || plan.HostKeys.Given {
		return err
	}
	for _, kind := range plan.HostKeys.Types {
		if _, err := os.Stat(hostKeyPath(kind)); err == nil {
			continue
		}
		public, err := makeHostKey(kind)
		if err != nil {
			return err
		}
		if !plan.HostKeys.Quiet {
			b.say(fmt.Sprintf("new %s host key %s", kind, ssh.FingerprintSHA256(public)))
		}
	}
	return nil
}

func (b *booter) publishHostKeys(ctx context.Context, plan *cloudconfig.Plan) error {
	if b.source == nil || b.source.PublishHostKey == nil {
		return nil
	}
	for _, kind := range plan.HostKeys.Published {
		line, _ := os.ReadFile(hostKeyPath(kind) + ".pub") // there may be none of that type
		if words := strings.Fields(string(line)); len(words) >= 2 {
			if err := b.source.PublishHostKey(ctx, words[0], words[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// ensureHostKeys lets sshd start, whatever else has happened.
func ensureHostKeys() (err error) {
	if keys, _ := filepath.Glob(hostKeyPath("*")); keys == nil && hasSSHD() { // the pattern is ours
		_, err = makeHostKey("ed25519")
	}
	return err
}

func makeHostKey(kind string) (_ ssh.PublicKey, err error) {
	var key crypto.Signer
	switch kind {
	case "rsa":
		key, err = rsa.GenerateKey(rand.Reader, 3072)
	case "ecdsa":
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	default:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	}
	if err != nil {
		return nil, err
	}
	name, _ := os.Hostname() // it is only a comment
	private, err := ssh.MarshalPrivateKey(key, "root@"+name)
	public, publicErr := ssh.NewPublicKey(key.Public())
	err = errors.Join(err, publicErr)
	if err != nil {
		return nil, err
	}
	// The private half comes last, since it is what says that the key is there.
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))) + " root@" + name + "\n"
	if err := writeWhole(hostKeyPath(kind)+".pub", []byte(line), 0o644); err != nil {
		return nil, err
	}
	return public, writeWhole(hostKeyPath(kind), pem.EncodeToMemory(private), 0o600)
}
