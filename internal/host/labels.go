package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// SELinux is how a machine is set up for it.
type SELinux struct {
	// Mode is "enforcing", "permissive" or "disabled": that of the kernel, or in an image that of its next boot.
	Mode string
	// Policy names the directory in /etc/selinux. It is empty if there is no configuration.
	Policy string
}

const selinuxConfig = "/etc/selinux/config"

// SELinux reads the machine's set-up. It starts no process.
func (r *Reader) SELinux() SELinux {
	found := SELinux{Mode: "disabled"}
	config, err := os.ReadFile(selinuxConfig)
	if err != nil { // as in most containers, whose kernel's labels are not theirs to give
		return found
	}
	for line := range strings.Lines(string(config)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		value = strings.Trim(value, `"' `)
		if name == "SELINUXTYPE" {
			found.Policy = value
		} else if name == "SELINUX" && r.IsImage() {
			found.Mode = strings.ToLower(value)
		}
	}
	if !r.IsImage() {
		found.Mode = KernelSELinuxMode()
	}
	return found
}

// KernelSELinuxMode returns the mode of the running kernel.
func KernelSELinuxMode() string {
	var st unix.Statfs_t
	const readOnly = 1 // in a container, where the kernel's policy is not ours
	if unix.Statfs("/sys/fs/selinux", &st) != nil || st.Flags&readOnly != 0 {
		return "disabled"
	}
	switch mode, _ := os.ReadFile("/sys/fs/selinux/enforce"); string(mode) {
	case "1":
		return "enforcing"
	case "0":
		return "permissive"
	}
	return "disabled"
}

// KernelLabelsFiles reports whether the kernel gives new files labels of its own policy, which need not be an image's.
func KernelLabelsFiles() bool {
	own, _ := os.ReadFile("/proc/self/attr/current") // without a policy, there is none or it is "kernel"
	return LabelType(string(own)) != ""
}

// policyCache is the policy as it was last read. A run may install one, or add a rule or a user to it.
type policyCache struct {
	mu     sync.Mutex
	stamp  string
	policy *labelPolicy
}

// policy returns nil on a machine without SELinux.
func (r *Reader) policy() *labelPolicy {
	setup := r.SELinux()
	if setup.Mode == "disabled" || setup.Policy == "" {
		return nil
	}
	dir := "/etc/selinux/" + setup.Policy + "/contexts/"
	info, err := os.Stat(dir + "files") // each change replaces its files
	if err != nil {
		return nil
	}
	cache := Shared(r, "", func() *policyCache { return &policyCache{} })
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if stamp := fmt.Sprint(dir, info.ModTime()); stamp != cache.stamp {
		cache.stamp = stamp
		cache.policy = newLabelPolicy(func(name string) string {
			data, _ := os.ReadFile(dir + name) // most are optional
			return string(data)
		})
	}
	return cache.policy
}

// label gives a new entry, which may still have a temporary name, the label that the policy has for path.
func (w *Writer) label(d dir, name, path string, kind Kind) error {
	policy := w.policy()
	if policy == nil || unix.Geteuid() != 0 {
		return nil
	}
	return w.setLabel(d, name, policy.labelOf(path, kind))
}

func (w *Writer) setLabel(d dir, name, label string) error {
	if label == "" {
		return nil
	}
	err := unix.Lsetxattr(d.through(name), labelXattr, []byte(label+"\x00"), 0)
	switch {
	case err == nil || errors.Is(err, unix.ENOTSUP): // such a file system is labelled as a whole
		return nil
	case w.IsImage(): // the builder's kernel may not know the label
		return RelabelAtBoot()
	}
	return d.wrap("set the SELinux label "+label+" on", name, err)
}

// through returns a path to an entry that leads through the open directory, whatever has become of its names.
func (d dir) through(name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", d.fd, name) }

// RelabelAtBoot has SELinux label all files when the machine next starts.
func RelabelAtBoot() error { return os.WriteFile("/.autorelabel", nil, 0o644) }

func labelAt(path string) string {
	buf := make([]byte, 256)
	size, err := unix.Lgetxattr(path, labelXattr, buf)
	if err != nil {
		return ""
	}
	return strings.TrimRight(string(buf[:size]), "\x00")
}

func isUnlabelled(label string) bool { return label == "" || LabelType(label) == "unlabeled_t" }

// Mislabelled is a path whose SELinux type is not its policy's.
type Mislabelled struct{ Path, Have, Want string }

// LabelSearch says which paths to look at.
type LabelSearch struct {
	Root string
	// Recursive takes in all below Root, and Only, if set, picks among those.
	Recursive bool
	Only      func(path string, kind Kind) bool
	// OnlyUnlabelled passes over every path that has a label at all.
	OnlyUnlabelled bool
}

// kernelTrees hold no files of the machine's own.
var kernelTrees = []string{"/proc", "/sys", "/dev"}

// Mislabelled returns the paths that restorecon would change.
func (r *Reader) Mislabelled(ctx context.Context, search LabelSearch) (found []Mislabelled, _ error) {
	policy := r.policy()
	if policy == nil {
		return nil, nil
	}
	err := filepath.WalkDir(search.Root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isMissing(err):
			return nil
		case err != nil:
			return err
		case slices.Contains(kernelTrees, path):
			return fs.SkipDir
		}
		if kind := kindOfEntry(entry); kind != Special && (search.Only == nil || search.Only(path, kind)) {
			found = append(found, policy.check(path, kind, search.OnlyUnlabelled)...)
		}
		if entry.IsDir() && !search.Recursive {
			return fs.SkipDir
		}
		return nil
	})
	return found, err
}

func kindOfEntry(entry fs.DirEntry) Kind {
	switch entry.Type() {
	case 0:
		return File
	case fs.ModeDir:
		return Directory
	case fs.ModeSymlink:
		return Symlink
	}
	return Special
}

func (p *labelPolicy) check(path string, kind Kind, onlyUnlabelled bool) []Mislabelled {
	have := labelAt(path)
	if (onlyUnlabelled && !isUnlabelled(have)) || slices.Contains(p.customizable, LabelType(have)) {
		return nil
	}
	want := p.labelOf(path, kind)
	if want == "" || LabelType(want) == LabelType(have) {
		return nil
	}
	return []Mislabelled{{Path: path, Have: have, Want: want}}
}

// Relabel gives the policy's labels to the paths that have others.
func (w *Writer) Relabel(ctx context.Context, search LabelSearch) error {
	found, err := w.Mislabelled(ctx, search)
	for _, wrong := range found {
		d, name, openErr := openParent(wrong.Path)
		if openErr == nil {
			openErr = w.setLabel(d, name, wrong.Want)
			d.close()
		}
		if !isMissing(openErr) {
			err = errors.Join(err, openErr)
		}
	}
	return err
}
