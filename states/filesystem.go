package states

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const filesystemKind resource.Kind = "file system"

// A file system on a device.
//
// Only a blank device is formatted. One that has any signature, whether another type, another label,
// a partition table, RAID, LVM or LUKS, is an error. So is one that cannot be read, and one without a
// signature that is not all zeros, as with a plain encrypted volume or a database's raw device. Of a
// device over 1 GiB, both ends and a thousand places between them are read. A `mount` of the device
// or the label comes after it.
//
//	filesystem "/dev/vdd" {
//	  type  = "ext4"
//	  label = "data"
//	}
type filesystem struct {
	// The block device, or an image file. Prefer a persistent name, under /dev/disk/by-id.
	Device string `arg:"device,label,path"`
	// Its type, for which there must be a `mkfs.TYPE`.
	Type string `arg:"type,required,public"`
	// Its label.
	Label string `arg:"label,public"`
	// More arguments for mkfs.
	Options []string `arg:"options,public"`
	overwriteArgs

	// Its UUID.
	UUID string `out:"uuid"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*filesystem)(nil)

func (*filesystem) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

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

func (f *filesystem) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	found, err := probeDevice(ctx, h, f.Device)
	missing := missingProgram(h, "mkfs."+f.Type, f.tools())
	if errors.Is(err, fs.ErrNotExist) {
		missing = append(missing, missingPath(f.Device, "there is no device "+f.Device))
	} else if err != nil {
		return nil, err
	}
	for _, s := range found {
		if s.Type == f.Type && (f.Label == "" || s.Label == f.Label) {
			f.UUID = s.UUID
			return nil, nil
		}
	}
	argv := append([]string{"mkfs." + f.Type}, f.Options...)
	if f.Label != "" && f.Type == "vfat" {
		argv = append(argv, "-n", f.Label)
	} else if f.Label != "" {
		argv = append(argv, "-L", f.Label)
	}
	what := signature{Type: f.Type, Label: f.Label}.String()
	change, err := f.planFormat(ctx, h, f.Device, what, found, host.Tool(append(argv, f.Device)...))
	change.Missing = missing
	change.Makes = f.Relations(resource.Known{}).Offers
	return one(&change, err)
}

// maxLabelBytes has the limit of each type of file system that would cut a long label short.
var maxLabelBytes = map[string]int{"ext2": 16, "ext3": 16, "ext4": 16, "xfs": 12, "vfat": 11}

// tools names the package that has mkfs for the type.
func (f *filesystem) tools() string {
	switch f.Type {
	case "xfs":
		return "xfsprogs"
	case "btrfs":
		return "btrfs-progs"
	case "vfat":
		return "dosfstools"
	}
	if strings.HasPrefix(f.Type, "ext") {
		return "e2fsprogs"
	}
	return f.Type + "-tools"
}
