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
// Another device or type is unmounted only once the new one has been tried, in a mount namespace of
// its own; that fails if the old one is in use. Paths at or below the mount point come after it.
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
	// Leave fstab as it is, whatever `ensure` and `persist` say.
	KeepFstab bool `arg:"keep_fstab" default:"false"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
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
	r.Wants = wantPath(m.Path, m.Ensure)
	if m.Ensure != present {
		r.Sweep.Arg = "path"
	}
	return r
}

func (m *mount) Manages(context.Context, *host.Reader) []resource.Managed {
	if m.Ensure != present {
		return nil
	}
	return []resource.Managed{{Path: m.Path, Own: resource.Presence, Below: resource.Everything}}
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
	mustGo := live != nil && (m.Ensure != present || !m.isMounted(ctx, h, live))
	switch {
	case mustGo && m.Path == "/": // umount would make it read-only
		return nil, fmt.Errorf("the root file system is %s (%s), and is never unmounted", live.device, live.kind)
	case mustGo && m.Ensure == present:
		s.add(m.planReplacement(ctx, h, live), nil)
	case mustGo:
		s.then(m.planUnmount(live))
	case m.Ensure != present:
	case live == nil:
		s.then(m.planMount(ctx, h))
	default:
		if differences := optionDrift(want.options, live.options, listed); differences != nil {
			s.then(toolChange("remount ("+strings.Join(differences, ", ")+")",
				"mount", "--options", remountOptions(want.options), "--source", m.Device, "--target", m.Path))
		}
	}
	switch {
	case m.KeepFstab:
	case m.Ensure == absent || !m.Persist:
		s.add(planFstab(h, isOurs, nil))
	default:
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

func (m *mount) planUnmount(live *fstabEntry) resource.Change {
	return toolChange(fmt.Sprintf("unmount %s (%s)", live.device, live.kind), "umount", "--", m.Path)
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
	return runTool(ctx, w, mountCommand(m.entry())...)
}

func mountCommand(e fstabEntry) []string {
	// With nofail, mount would succeed although the device is missing.
	options := slices.DeleteFunc(splitOptions(e.options), func(o string) bool { return o == "nofail" })
	options = append(options, "defaults")
	return []string{"mount", "--types", e.kind, "--options", strings.Join(options, ","), "--source", e.device, "--target", e.path}
}

// isMounted reports whether what is on the mount point is the declared device.
func (m *mount) isMounted(ctx context.Context, h *host.Reader, live *fstabEntry) bool {
	if isBind(m.entry().options) {
		return m.isBound(h)
	}
	device := resolveDevice(ctx, h, m.Device)
	isVirtual := !strings.ContainsAny(device, "/=") // the device of a file system such as tmpfs is an arbitrary name
	return isMountedAs(live.kind, m.Type) && (isVirtual || m.showsDevice(h, live, device))
}

// isMountedAs reports whether the kernel's name for a type is what mounting the declared one gives.
func isMountedAs(shown, declared string) bool {
	renamed := map[string]string{"nfs": "nfs4", "ntfs": "ntfs3", "cgroup": "cgroup2"}
	// A helper such as sshfs or ntfs-3g shows as fuse.sshfs or fuseblk.
	return declared == "auto" || shown == declared || shown == renamed[declared] || strings.HasPrefix(shown, "fuse")
}

// showsDevice reports whether a mount is of a device, which has been resolved.
func (m *mount) showsDevice(h *host.Reader, live *fstabEntry, device string) bool {
	node, _ := resolvePath(h, live.device)
	backing, _ := readText(h, "/sys/block/"+filepath.Base(live.device)+"/loop/backing_file") // only a loop device has this file
	return slices.Contains([]string{node, strings.TrimSpace(backing), deviceOf(m.Path)}, device) ||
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
