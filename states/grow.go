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
	// The mount point, or the device of a partition.
	Path string `arg:"path,label,path"`
	// Whether the partition is grown.
	Partition bool `arg:"partition" default:"true"`
	// Whether the file system is.
	Filesystem bool `arg:"filesystem" default:"true"`
}

var _ interface {
	resource.HasTraits
	resource.Related
} = (*grow)(nil)

// slack is what alignment, GPT's second copy and a file system's last group may leave unused.
const slack = 16 << 20

func (g *grow) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("size of").Named(g.Path)}},
		Needs:  append(packageNeed("fdisk"), resource.Need{Thing: resource.Mount.Named(g.Path), Why: "what it grows"}),
	}
}

func (*grow) Traits() resource.Traits { return resource.Traits{NeedsRunningMachine: true} }

func (g *grow) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	mounted, err := liveMount(h, g.Path)
	device := g.Path
	if err != nil {
		return nil, err
	}
	if mounted != nil {
		device = deviceOf(g.Path)
		if mounted.kind == "btrfs" { // its device number is made up
			device = mounted.device
		}
	}
	block, err := host.BlockDevice(device)
	if err != nil && mounted == nil {
		return []resource.Change{{Summary: "grow", Missing: []resource.Requirement{{Thing: resource.Path.Named(g.Path), Problem: g.Path + " is neither a mount point nor a block device"}}}}, nil
	}
	if err != nil {
		return nil, nil //nolint:nilerr // it is on none
	}
	var s steps
	size := block.Bytes("size")
	if room := roomBehind(block); g.Partition && room > slack {
		s.then(growPartition(h, block, room))
		size += room
	}
	if mounted == nil || !g.Filesystem {
		return s.result()
	}
	has, err := filesystemSize(block.Node(), mounted.kind)
	if err != nil || has == 0 || size-has <= slack {
		return s.changes, err
	}
	argv := map[string][]string{"xfs": {"xfsprogs", "xfs_growfs", g.Path}, "btrfs": {"btrfs-progs", "btrfs", "filesystem", "resize", "max", g.Path}}[mounted.kind]
	if argv == nil {
		argv = []string{"e2fsprogs", "resize2fs", block.Node()}
	}
	change := toolChange(fmt.Sprintf("grow the file system by %d MiB", (size-has)>>20), argv[1:]...)
	// The kernel writes the new size to the disk when it likes.
	change.Action = true
	change.Missing = missingProgram(h, argv[1], argv[0])
	return append(s.changes, change), nil
}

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
	const btrfsAt = 64 << 10
	f, err := os.Open(device)
	head := make([]byte, btrfsAt+4096)
	if err == nil {
		defer f.Close()
		_, err = f.ReadAt(head, 0)
	}
	switch le, be := binary.LittleEndian, binary.BigEndian; strings.TrimRight(kind, "234") {
	case "ext":
		blocks := int64(le.Uint32(head[1024+0x4:]))
		if is64Bit := le.Uint32(head[1024+0x60:])&0x80 != 0; is64Bit {
			blocks |= int64(le.Uint32(head[1024+0x150:])) << 32
		}
		return blocks << (10 + le.Uint32(head[1024+0x18:])), err
	case "xfs":
		return int64(be.Uint32(head[4:])) * int64(be.Uint64(head[8:])), err
	case "btrfs":
		return int64(le.Uint64(head[btrfsAt+0xd1:])), err
	}
	return 0, nil
}
