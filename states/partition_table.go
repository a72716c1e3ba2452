package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The partitions of a disk, through sfdisk.
//
// Only a blank disk is partitioned, as for `filesystem`. One that has this kind of table and this
// many partitions is left as it is, whatever their sizes.
//
//	partition_table "/dev/vdd" {
//	  sizes = [25, 75]
//	  types = ["swap", "linux"]
//	}
type partitionTable struct {
	// The disk.
	Device string `arg:"device,label,path"`
	// The kind of table.
	Table string `arg:"table" default:"gpt" enum:"gpt,mbr"`
	// Each partition's share of the disk, in percent. The last takes the rest. Without this, there is one.
	Sizes []int `arg:"sizes,early"`
	// Their types: a name that sfdisk knows, MBR's hex code, or a GUID. Without this, `"linux"`.
	Types []string `arg:"types,public"`
	overwriteArgs
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*partitionTable)(nil)

func (*partitionTable) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (p *partitionTable) Validate(resource.Known) error {
	total := 0
	for _, size := range p.Sizes {
		total += size
		if size < 1 || total > 100 {
			return resource.BadArg("sizes", "each is 1 or more, and together they are at most 100")
		}
	}
	if p.Table == "mbr" && p.count() > 4 {
		return resource.BadArg("sizes", `an "mbr" table holds at most 4 partitions`)
	}
	if len(p.Types) > p.count() || slices.ContainsFunc(p.Types, regexp.MustCompile(`[^\w-]`).MatchString) {
		return resource.BadArg("types", "it takes one word for each partition")
	}
	return nil
}

func (p *partitionTable) Relations(resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: filesystemKind.Named(p.Device)}}, Needs: packageNeed("fdisk")}
	for i := range p.count() {
		r.Offers = append(r.Offers, resource.Path.Named(host.Partition(p.Device, i+1)))
	}
	return r
}

func (p *partitionTable) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	found, err := probeDevice(ctx, h, p.Device)
	missing := missingProgram(h, "sfdisk", "fdisk")
	if errors.Is(err, fs.ErrNotExist) {
		missing = append(missing, missingPath(p.Device, "there is no device "+p.Device))
	} else if err != nil {
		return nil, err
	}
	label := p.Table
	if label == "mbr" {
		label = "dos" // as sfdisk and wipefs call it
	}
	disk, _ := host.BlockDevice(p.Device) // one that is missing has no size and no partitions
	if slices.ContainsFunc(found, func(s signature) bool { return s.Type == label }) && len(disk.Partitions()) == p.count() {
		return nil, nil
	}
	script := "label: " + label + "\n"
	for i := range p.count() {
		if i < p.count()-1 {
			share := disk.Bytes("size") * int64(p.Sizes[i]) / 100
			script += fmt.Sprintf("size=%dMiB, ", max(share>>20, 1))
		}
		kind := "linux"
		if i < len(p.Types) && p.Types[i] != "" {
			kind = p.Types[i]
		}
		script += "type=" + kind + "\n"
	}
	write := host.Tool("sfdisk", "--quiet", "--wipe-partitions", "always", filepath.Clean(p.Device))
	write.Stdin = script
	change, err := p.planFormat(ctx, h, p.Device, fmt.Sprintf("%s with %d partitions", p.Table, p.count()), found, write)
	partition := change.Apply
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		err := partition(ctx, w)
		if now, missing := host.BlockDevice(p.Device); err == nil && missing == nil {
			partitionedDisks(w.Reader).Store(now, true)
		}
		return err
	}
	change.Missing = missing
	change.Makes = p.Relations(resource.Known{}).Offers
	return one(&change, err)
}

func (p *partitionTable) count() int { return max(len(p.Sizes), 1) }
