package bake

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"trueup/engine"
	"trueup/internal/lang/lazy"
	"trueup/internal/statedir"
)

// unshared are the files that tell one machine from another, and those that only weigh an image down.
var unshared = []string{
	"/etc/ssh/ssh_host_*_key", "/etc/ssh/ssh_host_*_key.pub", "/etc/ssh/ssh_host_*_key-cert.pub",
	"/var/lib/dhcp/*.lease*", "/var/lib/dhclient/*", "/var/lib/dhcpcd/*", "/var/db/dhcpcd/*", "/var/lib/wicked/lease*", "/var/lib/wicked/duid.xml",
	"/var/lib/NetworkManager/*.lease", "/var/lib/NetworkManager/secret_key",
	"/var/lib/systemd/random-seed", "/var/lib/urandom/random-seed", "/var/lib/random-seed", "/boot/loader/random-seed", "/boot/efi/loader/random-seed",
	"/var/lib/systemd/credential.secret", "/var/lib/cloud/instance", "/var/lib/cloud/instances/*",
	"/var/lib/cloud/data/*", "/var/log/journal/*",
	// Installers and Azure's agent keep the builder's seed here, with its password and keys.
	"/etc/cloud/cloud.cfg.d/99-installer.cfg", "/root/anaconda-ks.cfg", "/root/original-ks.cfg",
	"/var/lib/waagent/ovf-env.xml", "/var/lib/waagent/CustomData", "/var/lib/waagent/*.prv", "/var/lib/waagent/provisioned",
	"/var/cache/apt/*.bin", "/var/cache/apt/archives/*.deb", "/var/cache/apt/archives/partial/*",
	"/var/lib/apt/lists/*_*", "/var/lib/apt/lists/partial/*",
	"/var/cache/dnf/*", "/var/cache/libdnf5/*", "/var/cache/yum/*", "/var/cache/zypp/*", "/var/cache/pacman/pkg/*",
	"/var/cache/trueup", "/var/tmp/" + treePrefix + "*",
}

var rotatedLog = lazy.Regexp(`\.(\d+|gz|xz|zst|bz2|old)$|-\d{8}$`)

const hostKeysName = "trueup-host-keys.service"

const hostKeysUnit = `[Unit]
Description=Make this machine's own SSH host keys
ConditionPathExistsGlob=!/etc/ssh/ssh_host_*_key
Before=ssh.service sshd.service

[Service]
Type=oneshot
ExecStart=/usr/bin/ssh-keygen -A
`

// empty keeps a file's owner and mode, for a daemon that may not be able to make it again.
func empty(path string) []step {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	return []step{{"empty " + path, func() error { return rewrite(path, "") }}}
}

// rewrite follows no link at the end of path, which may be in a directory of some user's.
func rewrite(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.WriteString(f, text)
	return err
}

func (b *baker) planSeal(ctx context.Context) ([]step, error) {
	steps := slices.Concat(planMachineID(), b.planHostKeys(), b.planUnshared(), b.planSeed())
	if _, err := os.Stat("/etc/ssh/sshd_config"); err == nil {
		steps = append(steps, installUnit(hostKeysName, hostKeysUnit)...)
	}
	logs, err := b.planLogs()
	if err != nil {
		return nil, err
	}
	logins, err := b.planLogins(ctx, steps)
	return onceEach(slices.Concat(steps, logs, b.planHistory(), logins)), err
}

// onceEach drops the repeats of a step, and the emptying of a file that an earlier step removes.
func onceEach(steps []step) []step {
	seen := map[string]bool{}
	return slices.DeleteFunc(steps, func(s step) bool {
		path, empties := strings.CutPrefix(s.summary, "empty ")
		isDone := seen[s.summary] || (empties && seen[remove(path).summary])
		seen[s.summary] = true
		return isDone
	})
}

// declares reports whether the states name a file, or supply it with a directory.
func (b *baker) declares(path string) bool {
	_, supplied := b.outcome.Image.Files[path]
	return supplied || b.states.Touches(path)
}

// planMachineID empties the id, so that it is made anew at boot. If it were missing, systemd would
// also reset which units are enabled.
func planMachineID() []step {
	const id, dbusID = "/etc/machine-id", "/var/lib/dbus/machine-id"
	steps := empty(id)
	if info, err := os.Lstat(dbusID); err != nil || !info.Mode().IsRegular() {
		return steps
	}
	return append(steps, step{summary: "link " + dbusID + " to " + id, do: func() error {
		return errors.Join(os.Remove(dbusID), os.Symlink(id, dbusID))
	}})
}

func (b *baker) planUnshared() (steps []step) {
	for _, pattern := range unshared {
		paths, _ := filepath.Glob(pattern) // the patterns are ours
		for _, path := range paths {
			if path != b.tree && !b.states.Touches(path) {
				steps = append(steps, remove(path))
			}
		}
	}
	return steps
}

func (b *baker) planLogs() (steps []step, err error) {
	err = filepath.WalkDir("/var/log/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case path == "/var/log/journal":
			return fs.SkipDir
		case !entry.Type().IsRegular() || b.states.Touches(path):
		case rotatedLog().MatchString(path):
			steps = append(steps, remove(path))
		default:
			steps = append(steps, empty(path)...)
		}
		return nil
	})
	return steps, err
}

// planHistory removes trueup's own history and backups: from this run's state directory, and from any
// other that an earlier command on the builder may have used.
func (b *baker) planHistory() (steps []step) {
	own := b.outcome.Dir
	choice := statedir.Choice{Flag: b.Settings.StateDir, Declared: b.states.StateDir()}
	for _, dir := range choice.All() {
		if dir != own && !dir.IsInUse() {
			continue
		}
		if _, err := os.Lstat(dir.Path(statedir.Owned)); err == nil || dir == own {
			steps = append(steps, step{"drop the lines of private files from " + dir.Path(statedir.Owned), func() error {
				return errors.Join(engine.SealRecord(dir), os.RemoveAll(dir.Path(statedir.Scratch)))
			}})
		}
		for _, path := range dir.NotForImage() {
			// A bake that is only planned would have a record of its run by then.
			if _, err := os.Lstat(path); err == nil || path == own.Path(statedir.Runs) {
				steps = append(steps, remove(path))
			}
		}
	}
	return steps
}
