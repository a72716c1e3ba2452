package states

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A mounted file system, now and in /etc/fstab.
//
// The mount point is made if it is missing. fstab is written only once the mount has worked. A
// change of options is a remount, unless only fstab knows them, as with `nofail` or `x-systemd.*`.
// The kernel keeps a file system's own option, such as `size`, until it is set again or mounted again.
// Another device or type is unmounted first, which fails if it is in use. Paths at or below the
// mount point come after it.
//
//	mount "/var/scratch" {
//	  device  = "tmpfs"
//	  type    = "tmpfs"
//	  options = ["size=64M", "nosuid", "noexec"]
//	}
type mount struct {
	// The mount point.
	Path string `arg:"path,label,path"`
	// `"unmounted"` keeps it in fstab; `"absent"` also takes it out. The directory stays.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,unmounted,absent"`
	// What to mount: a device, `LABEL=…` or `UUID=…`, a share, or with the option `bind` a path.
	Device string `arg:"device,public"`
	// The type of file system.
	Type string `arg:"type,public" default:"auto"`
	// Its options, as a list or with commas.
	Options resource.Strings `arg:"options,public" default:"defaults"`
	// fstab's field for dump.
	Dump int `arg:"dump" default:"0"`
	// fstab's field for the order of checks at boot.
	Pass int `arg:"pass" default:"0"`
	// Whether it is in fstab.
	Persist bool `arg:"persist" default:"true"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*mount)(nil)

func (m *mount) Validate(known resource.Known) error {
	if m.Type == "swap" {
		return resource.BadArg("type", "use a swap block for that")
	}
	if strings.HasPrefix(m.Device, "-") {
		return resource.BadArg("device", "it cannot start with -")
	}
	errs := []error{needed(known, m.Ensure, given{"device", m.Device != ""})}
	if !known.IsLate("type") {
		errs = append(errs, oneWord("type", m.Type))
	}
	errs = append(errs, plainText("device", m.Device, ""), plainText("path", m.Path, ""), plainText("options", m.entry().options, ""))
	return errors.Join(errs...)
}

func (m *mount) Relations(resource.Known) resource.Relations {
	r := editRelations(fstabPath, presentIf(m.Ensure == present), resource.Mount.Named(m.Path))
	r.Offers = []resource.Thing{resource.Path.Named(m.Path)}
	r.Needs = []resource.Need{{Thing: resource.Path.Named(filepath.Dir(m.Path)), Why: "parent directory"}}
	if m.Device != "" {
		r.Needs = append(r.Needs, resource.Need{Thing: filesystemKind.Named(m.Device), Why: "its file system"})
	}
	if filepath.IsAbs(m.Device) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Clean(m.Device)), Why: "what it mounts"})
	}
	return r
}

func (m *mount) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	isOurs := func(e fstabEntry) bool { return e.path == m.Path && e.kind != "swap" }
	listed, err := findInFstab(h, isOurs)
	if err != nil {
		return nil, err
	}
	live, err := liveMount(h, m.Path)
	if err != nil {
		return nil, err
	}
	var (
		s    steps
		want = m.entry()
	)
	if live != nil && (m.Ensure != present || !m.isMounted(ctx, h, live)) {
		if m.Path == "/" { // umount would make it read-only
			return nil, fmt.Errorf("the root file system is %s (%s), and is never unmounted", live.device, live.kind)
		}
		s.then(toolChange(fmt.Sprintf("unmount %s (%s)", live.device, live.kind), "umount", "--", m.Path))
		live = nil
	}
	if m.Ensure == present && live == nil {
		s.then(m.planMount(ctx, h))
	} else if m.Ensure == present {
		if differences := optionDrift(want.options, live.options, listed); differences != nil {
			s.then(toolChange("remount ("+strings.Join(differences, ", ")+")",
				"mount", "--options", remountOptions(want.options), "--source", m.Device, "--target", m.Path))
		}
	}
	if m.Ensure == absent || !m.Persist {
		s.add(planFstab(h, isOurs, nil))
	} else {
		s.add(planFstab(h, isOurs, &want))
	}
	return s.result()
}

func (m *mount) entry() fstabEntry {
	options := strings.Join(m.Options, ",")
	if options == "" {
		options = "defaults"
	}
	return fstabEntry{m.Device, m.Path, m.Type, options, m.Dump, m.Pass}
}

func (m *mount) planMount(ctx context.Context, h *host.Reader) resource.Change {
	return resource.Change{
		Summary:             "mount " + m.Device,
		NeedsRunningMachine: true,
		Makes:               m.Relations(resource.Known{}).Offers,
		Missing:             m.missingDevice(ctx, h),
		Apply:               m.mountNow,
	}
}

func (m *mount) missingDevice(ctx context.Context, h *host.Reader) []resource.Requirement {
	if deviceTag().MatchString(m.Device) && resolveDevice(ctx, h, m.Device) == m.Device {
		return []resource.Requirement{{Thing: filesystemKind.Named(m.Device), Problem: "no device has " + m.Device}}
	}
	isShare := strings.HasPrefix(m.Device, "//")
	if !filepath.IsAbs(m.Device) || isShare {
		return nil
	}
	if found, _ := h.Exists(m.Device); found { // what cannot be seen cannot be mounted either
		return nil
	}
	return []resource.Requirement{missingPath(filepath.Clean(m.Device), m.Device+" does not exist")}
}

func (m *mount) mountNow(ctx context.Context, w *host.Writer) error {
	have, err := w.Stat(m.Path)
	if err != nil {
		return err
	}
	if have.Kind != host.File { // one file can be bound over another
		if err := w.MkdirAll(m.Path); err != nil {
			return err
		}
	}
	// With nofail, mount would succeed although the device is missing.
	options := slices.DeleteFunc(splitOptions(m.entry().options), func(o string) bool { return o == "nofail" })
	options = append(options, "defaults")
	return runTool(ctx, w, "mount", "--types", m.Type, "--options", strings.Join(options, ","), "--source", m.Device, "--target", m.Path)
}

// isMounted reports whether what is on the mount point is the declared device.
func (m *mount) isMounted(ctx context.Context, h *host.Reader, live *fstabEntry) bool {
	if isBind(m.entry().options) {
		return m.isBound(h)
	}
	// The kernel says nfs4 for nfs, fuse.sshfs for fuse and fuseblk for ntfs.
	if m.Type != "auto" && !strings.HasPrefix(live.kind, m.Type) && !strings.HasPrefix(live.kind, "fuse") {
		return false
	}
	device := resolveDevice(ctx, h, m.Device)
	if !strings.ContainsAny(device, "/=") { // the device of a virtual file system such as tmpfs is an arbitrary name
		return true
	}
	backing, _ := readText(h, "/sys/block/"+filepath.Base(live.device)+"/loop/backing_file") // only a loop device has this file
	return slices.Contains([]string{resolveDevice(ctx, h, live.device), strings.TrimSpace(backing), deviceOf(m.Path)}, device) ||
		strings.TrimSuffix(live.device, "/") == strings.TrimSuffix(device, "/")
}

// isBound reports whether the mount point shows the very file or directory that the device leads to.
func (m *mount) isBound(h *host.Reader) bool {
	path := m.Device
	if filepath.IsAbs(path) {
		var found bool
		path, found = resolvePath(h, path)
		if !found {
			return false
		}
	}
	// Only the kernel can tell what is mounted, so the inodes are those on the disk.
	source, errSource := os.Stat(path)
	target, errTarget := os.Stat(m.Path)
	return errSource == nil && errTarget == nil && os.SameFile(source, target)
}
