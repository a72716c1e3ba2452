package states

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A mounted file system that fills the free space behind it, after its disk has been enlarged.
//
// Its partition is grown through sfdisk, and then the file system: ext2 to ext4, xfs or btrfs.
// Nothing is ever moved or shrunk, and less than 16 MiB is not worth growing for. A file system that
// is on no block device, as in a container, is left alone, and so are the volumes below LVM and LUKS.
//
//	grow "/" {}
type grow struct {
	resource.HoldsNothing
	// The mount point, or the device of a partition.
	Path string `arg:"path,label,path"`
	// Whether the partition is grown.
	Partition bool `arg:"partition" default:"true"`
	// Whether the file system is grown.
	Filesystem bool `arg:"filesystem" default:"true"`
}

var _ interface {
	resource.HasTraits
	resource.Related
} = (*grow)(nil)

func (*grow) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (g *grow) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("size of").Named(g.Path)}},
		Needs:  append(packageNeed("fdisk"), resource.Need{Thing: resource.Mount.Named(g.Path), Why: "what it grows"}),
	}
}

func (g *grow) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	mounted, err := liveMount(h, g.Path)
	if err != nil {
		return nil, err
	}
	device := g.Path
	if mounted != nil {
		device = deviceOf(g.Path)
		if mounted.kind == "btrfs" { // its device number is made up
			device = mounted.device
		}
	}
	block, err := host.BlockDevice(device)
	if err != nil && mounted == nil {
		missing := missingPath(g.Path, g.Path+" is neither a mount point nor a block device")
		return []resource.Change{{Summary: "grow", Missing: []resource.Requirement{missing}}}, nil
	}
	if err != nil {
		return nil, nil //nolint:nilerr // a file system that is on no block device is left alone
	}
	var s steps
	size := block.Bytes("size")
	if room := roomBehind(block); g.Partition && room > minGrowth {
		s.then(growPartition(h, block, room))
		size += room
	}
	if mounted == nil || !g.Filesystem {
		return s.result()
	}
	has, err := filesystemSize(block.Node(), mounted.kind)
	if err != nil || has == 0 || size-has <= minGrowth {
		return s.changes, err
	}
	packageName, argv := g.growCommand(mounted.kind, block)
	change := toolChange(fmt.Sprintf("grow the file system by %d MiB", (size-has)>>20), argv...)
	// The kernel may delay writing the new size to the disk, so it cannot be checked afterwards.
	change.Action = true
	change.Missing = missingProgram(h, argv[0], packageName)
	return append(s.changes, change), nil
}

// minGrowth is the least that is worth growing for. Alignment, GPT's second copy and a file system's
// last group may leave this much unused.
const minGrowth = 16 << 20

// growCommand returns the command that grows a type of file system, and the package that has it.
func (g *grow) growCommand(kind string, block host.Block) (packageName string, argv []string) {
	switch kind {
	case "xfs":
		return "xfsprogs", []string{"xfs_growfs", g.Path}
	case "btrfs":
		return "btrfs-progs", []string{"btrfs", "filesystem", "resize", "max", g.Path}
	}
	return "e2fsprogs", []string{"resize2fs", block.Node()}
}

// roomBehind returns the free bytes after a partition, or 0 for a whole disk.
func roomBehind(part host.Block) int64 {
	if part.Number() == 0 {
		return 0
	}
	limit := part.Disk().Bytes("size")
	for _, other := range part.Disk().Partitions() {
		if other.Bytes("start") > part.Bytes("start") {
			limit = min(limit, other.Bytes("start"))
		}
	}
	return limit - part.Bytes("start") - part.Bytes("size")
}

func growPartition(h *host.Reader, part host.Block, room int64) resource.Change {
	disk := part.Disk().Node()
	number := strconv.Itoa(part.Number())
	return resource.Change{
		Summary: fmt.Sprintf("grow %s by %d MiB", part.Node(), room>>20), Missing: missingProgram(h, "sfdisk", "fdisk"),
		// An MBR ends at 2 TiB, so there may be room left over.
		Action: true,
		Apply: func(ctx context.Context, w *host.Writer) error {
			// sfdisk also moves GPT's second copy to the disk's new end.
			resize := host.Tool("sfdisk", "--quiet", "--lock", "--no-reread", "--no-tell-kernel", "--partno", number, disk)
			resize.Stdin = ",+\n"
			if _, err := w.Output(ctx, resize); err != nil {
				return err
			}
			return runTool(ctx, w, "partx", "--update", "--nr", number, disk)
		},
	}
}

// filesystemSize reads a superblock, since statfs leaves out what the file system keeps for itself.
// It is 0 for a type that cannot be grown.
func filesystemSize(device, kind string) (int64, error) {
	family := strings.TrimRight(kind, "234")
	if family != "ext" && family != "xfs" && family != "btrfs" {
		return 0, nil
	}
	const extAt, btrfsAt = 1 << 10, 64 << 10
	f, err := os.Open(device)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	head := make([]byte, btrfsAt+4096)
	if _, err := f.ReadAt(head, 0); err != nil {
		return 0, err
	}
	switch family {
	case "ext":
		field := func(offset int) int64 { return int64(binary.LittleEndian.Uint32(head[extAt+offset:])) }
		blocks := field(0x4)
		if is64Bit := field(0x60)&0x80 != 0; is64Bit {
			blocks |= field(0x150) << 32
		}
		blockSize := int64(1024) << field(0x18)
		return blocks * blockSize, nil
	case "xfs":
		blockSize := int64(binary.BigEndian.Uint32(head[4:]))
		blocks := int64(binary.BigEndian.Uint64(head[8:]))
		return blocks * blockSize, nil
	}
	return int64(binary.LittleEndian.Uint64(head[btrfsAt+0xd1:])), nil
}
