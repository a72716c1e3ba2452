package states

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const filesystemKind resource.Kind = "file system"

// A file system on a device.
//
// Only a blank device is formatted. One that has any signature, be it another type, another label,
// a partition table, RAID, LVM or LUKS, is an error, and so is one that cannot be read. A `mount` of
// the device or the label comes after it.
//
//	filesystem "/dev/vdd" {
//	  type  = "ext4"
//	  label = "data"
//	}
type filesystem struct {
	// The block device, or an image file. Prefer a name that lasts, under /dev/disk/by-id.
	Device string `arg:"device,label,path"`
	// Its type, for which there must be a `mkfs.TYPE`.
	Type string `arg:"type,required,public"`
	// Its label.
	Label string `arg:"label,public"`
	// More arguments for mkfs.
	Options []string `arg:"options,public"`
	// Destroy whatever else is on the device. A device that is in use is still refused.
	Force bool `arg:"force" default:"false"`

	// Its UUID.
	UUID string `out:"uuid"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*filesystem)(nil)

// probeSize is how much of a device's start must be readable. Anything smaller holds no file system or swap.
const probeSize = 64 << 10

// signature is something that wipefs recognises on a device.
type signature struct{ Type, Label, UUID string }

func (s signature) String() string {
	if s.Label == "" {
		return s.Type
	}
	return fmt.Sprintf("%s labelled %q", s.Type, s.Label)
}

// probeDevice lists every signature on a device. A blank one and one that cannot be read look alike
// to the tools, so it is read here first.
func probeDevice(ctx context.Context, h *host.Reader, device string) ([]signature, error) {
	if err := checkImageFile(h, device); err != nil {
		return nil, fmt.Errorf("probe the device: %w", err)
	}
	f, err := os.Open(device)
	if err != nil {
		return nil, fmt.Errorf("probe the device: %w", err)
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || (!info.Mode().IsRegular() && info.Mode().Type() != fs.ModeDevice) {
		return nil, errors.Join(err, fmt.Errorf("%s is not a block device or a file", device))
	}
	if _, err := io.CopyN(io.Discard, f, probeSize); err != nil {
		return nil, fmt.Errorf("probe %s: its start cannot be read: %w", device, err)
	}
	out, err := h.Output(ctx, host.Tool("wipefs", "--no-act", "--json", "--output", "TYPE,LABEL,UUID", device))
	var answer struct{ Signatures []signature }
	if err == nil && strings.TrimSpace(out) != "" {
		err = json.Unmarshal([]byte(out), &answer)
	}
	if err != nil {
		return nil, fmt.Errorf("probe %s: %w", device, err)
	}
	return slices.Compact(answer.Signatures), nil
}

// checkImageFile keeps a plan from probing a file on the disk that an earlier change would remove,
// or fill with content that is not known yet.
func checkImageFile(h *host.Reader, device string) error {
	if strings.HasPrefix(device, "/dev/") {
		return nil
	}
	if found, err := h.Exists(device); err == nil && !found {
		return &fs.PathError{Op: "open", Path: device, Err: syscall.ENOENT}
	}
	path, found := resolvePath(h, device)
	if !found {
		return nil // opening it says why
	}
	info, err := h.Stat(path)
	if err != nil || info.Kind != host.File {
		return err
	}
	content, err := h.Content(path, info).Open()
	if err != nil {
		return err
	}
	return content.Close()
}

// planFormat plans a command that formats a device on which found was seen.
func planFormat(device, what string, found []signature, force bool, format host.Command) (resource.Change, error) {
	held := strings.Trim(fmt.Sprint(found), "[]")
	summary := "format as " + what
	if len(found) > 0 && !force {
		return resource.Change{}, fmt.Errorf("%s holds %s, so it is not formatted; if that may be destroyed, set force = true", device, held)
	}
	if len(found) > 0 {
		summary += ", destroying " + held
	}
	return resource.Change{Summary: summary, Apply: func(ctx context.Context, w *host.Writer) error {
		if now, err := probeDevice(ctx, w.Reader, device); err != nil || !slices.Equal(now, found) {
			return errors.Join(err, fmt.Errorf("%s is no longer as it was planned for", device))
		}
		if len(found) > 0 { // without its own --force, wipefs refuses a device that is in use
			if err := runTool(ctx, w, "wipefs", "--all", device); err != nil {
				return err
			}
		}
		if _, err := w.Output(ctx, format); err != nil || !w.Has("udevadm") {
			return err
		}
		_ = runTool(ctx, w, "udevadm", "settle", "--timeout=30") // only so that its links are there sooner
		return nil
	}}, nil
}

// maxLabelBytes has the limit of each type of file system that would cut a long label short.
var maxLabelBytes = map[string]int{"ext2": 16, "ext3": 16, "ext4": 16, "xfs": 12, "vfat": 11}

func (f *filesystem) Validate(known resource.Known) error {
	limit := maxLabelBytes[f.Type]
	switch {
	case f.Type == "swap":
		return resource.BadArg("type", "use a swap block for that")
	case !known.IsLate("type") && fileStem(f.Type, "") != nil:
		return resource.BadArg("type", `it must be a type of file system, such as "ext4"`)
	case limit > 0 && len(f.Label) > limit:
		return resource.BadArg("label", "%s takes at most %d bytes", f.Type, limit)
	}
	return plainText("label", f.Label, "")
}

func (f *filesystem) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: filesystemKind.Named(f.Device)}}}
	if f.Label != "" {
		r.Offers = []resource.Thing{filesystemKind.Named("LABEL=" + f.Label)}
	}
	if !known.IsLate("type") {
		r.Needs = packageNeed(f.tools())
	}
	r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(f.Device), Why: "device"})
	return r
}

// tools names the package that has mkfs for the type.
func (f *filesystem) tools() string {
	if name, ok := map[string]string{"xfs": "xfsprogs", "btrfs": "btrfs-progs", "vfat": "dosfstools"}[f.Type]; ok {
		return name
	}
	if strings.HasPrefix(f.Type, "ext") {
		return "e2fsprogs"
	}
	return f.Type + "-tools"
}

func (*filesystem) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (f *filesystem) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	found, err := probeDevice(ctx, h, f.Device)
	missing := missingProgram(h, "mkfs."+f.Type, f.tools())
	if errors.Is(err, fs.ErrNotExist) {
		missing = append(missing, resource.Requirement{Thing: resource.Path.Named(f.Device), Problem: "there is no device " + f.Device})
	} else if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(found, func(s signature) bool { return s.Type == f.Type && (f.Label == "" || s.Label == f.Label) }); i >= 0 {
		f.UUID = found[i].UUID
		return nil, nil
	}
	argv := append([]string{"mkfs." + f.Type}, f.Options...)
	if f.Label != "" && f.Type == "vfat" {
		argv = append(argv, "-n", f.Label)
	} else if f.Label != "" {
		argv = append(argv, "-L", f.Label)
	}
	change, err := planFormat(f.Device, signature{Type: f.Type, Label: f.Label}.String(), found, f.Force, host.Tool(append(argv, f.Device)...))
	change.Missing = missing
	change.Makes = f.Relations(resource.Known{}).Offers
	return one(&change, err)
}
