package bake

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// usualHostKeys are those that ssh-keygen -A makes.
var usualHostKeys = []string{"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key"}

// namedHostKeyUnit takes a key's path, its directory and ssh-keygen's options. Each key has a unit of
// its own, which a later seal leaves as it is, since the key's type can no longer be read by then.
const namedHostKeyUnit = `[Unit]
Description=Make this machine's own SSH host key %[1]s
ConditionPathExists=!%[1]s
RequiresMountsFor=%[2]s
After=` + hostKeysName + `
Before=ssh.service sshd.service

[Service]
Type=oneshot
ExecStart=/bin/mkdir -p %[2]s
ExecStart=/usr/bin/ssh-keygen -q %[3]s -N "" -f %[1]s
`

var (
	plainPath = lazy.Regexp(`^[\w/.@+-]+$`)
	enforcing = lazy.Regexp(`(?m)^SELINUX=enforcing`)
)

// planHostKeys removes the keys that sshd's configuration names and those behind links, and warns of any that must stay.
func (b *baker) planHostKeys() (steps []step) {
	var named []string
	for _, setting := range readSSHDSettings() {
		if setting.keyword == "hostkey" {
			named = append(named, filepath.Join("/", setting.values[0]))
		}
	}
	found, _ := filepath.Glob("/etc/ssh/ssh_host_*_key") // the pattern is ours
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(named, found)))) {
		isMadeAnew := slices.Contains(named, path) && !slices.Contains(usualHostKeys, path)
		more, err := b.planHostKey(path, isMadeAnew)
		// A file that is itself among the unshared ones goes in any case.
		if info, _ := os.Lstat(path); err != nil && info != nil && (!info.Mode().IsRegular() || !slices.Contains(found, path)) {
			b.warnOfWaysIn([]wayIn{{
				what:   "the SSH host key " + path,
				remedy: "It cannot be replaced: " + err.Error() + ". Let sshd use the usual keys in /etc/ssh, and remove this one.",
			}})
		}
		steps = append(steps, more...)
	}
	return steps
}

func (b *baker) planHostKey(path string, isMadeAnew bool) (steps []step, err error) {
	h := host.NewReader()
	defer h.Close()
	target, err := h.RealPath(path)
	if err != nil {
		return nil, err
	}
	text := readSmall(target)
	if text == "" || b.declares(target) {
		return nil, nil
	}
	key, err := ssh.ParsePrivateKey([]byte(text))
	if err != nil {
		return nil, errors.New("it is not a private key that trueup can read")
	}
	if b.declares(path) { // the link stays, so the new key goes where it leads
		path = target
		isMadeAnew = true
	}
	if isMadeAnew {
		steps, err = planNewHostKey(path, key.PublicKey())
		if err != nil {
			return nil, err
		}
	}
	for _, suffix := range []string{"", ".pub", "-cert.pub"} {
		for _, file := range []string{target + suffix, path + suffix} {
			if _, err := os.Lstat(file); err == nil && !b.declares(file) {
				steps = append(steps, remove(file))
			}
		}
	}
	return steps, nil
}

// planNewHostKey has each clone make a key of the same type, or says why sshd might be left without one.
func planNewHostKey(path string, old ssh.PublicKey) ([]step, error) {
	options := keygenOptions(old)
	_, noSystemd := os.Stat("/lib/systemd/systemd")
	_, noKeygen := os.Stat("/usr/bin/ssh-keygen")
	switch {
	case options == "":
		return nil, errors.New("ssh-keygen may not make keys of the type " + old.Type())
	case noSystemd != nil || noKeygen != nil:
		return nil, errors.New("the image lacks systemd or ssh-keygen")
	case !plainPath().MatchString(path):
		return nil, errors.New("its path has unusual characters")
	case enforcing().MatchString(readSmall("/etc/selinux/config")) && !strings.HasPrefix(path, "/etc/ssh/"):
		return nil, errors.New("SELinux may not let ssh-keygen write there")
	}
	sum := sha256.Sum256([]byte(path))
	name := fmt.Sprintf("trueup-host-key-%x.service", sum[:4])
	return installUnit(name, fmt.Sprintf(namedHostKeyUnit, path, filepath.Dir(path), options)), nil
}

func keygenOptions(key ssh.PublicKey) string {
	switch key.Type() {
	case ssh.KeyAlgoED25519:
		return "-t ed25519"
	case ssh.KeyAlgoRSA:
		return "-t rsa -b 4096"
	}
	if inner, has := key.(ssh.CryptoPublicKey); has {
		if curve, is := inner.CryptoPublicKey().(*ecdsa.PublicKey); is {
			return fmt.Sprintf("-t ecdsa -b %d", curve.Params().BitSize)
		}
	}
	return ""
}
