package journal

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	// smallBackups is how much is copied without a look at the disk, so that the configuration of a
	// machine whose disk is nearly full can still be mended.
	smallBackups = 64 << 10
	// maxReserve bounds the room that backups leave free.
	maxReserve = 1 << 30
)

// CheckRoom fails, as Keep would, if the backups of these paths would not fit. It writes nothing.
func (j *Journal) CheckRoom(targets []Target) error {
	var files []*pending
	for _, target := range targets {
		// A plan reports elsewhere what it cannot see.
		if info, _ := j.reader.Stat(target.Path); info.Kind == host.File && !target.AttrsOnly {
			files = append(files, &pending{Snapshot: &Snapshot{Path: target.Path}, info: info, removed: target.Removed})
		}
	}
	if bytesOf(files, 1) <= smallBackups {
		return nil
	}
	space, err := host.SpaceAt(string(j.dir))
	if err != nil {
		return err
	}
	return j.checkRoom(slices.DeleteFunc(files, func(file *pending) bool { return file.removed && space.CanAdopt(file.info) }))
}

// checkRoom fails unless copies of the files fit. If room is short, it sets the Digest of those that need no copy.
func (j *Journal) checkRoom(files []*pending) error {
	if bytesOf(files, 1) <= smallBackups {
		return nil
	}
	space, err := host.SpaceAt(string(j.dir))
	if err != nil || fits(files, space) {
		return err
	}
	var unkept []*pending
	for _, file := range files {
		if digest, err := digestOf(j.reader.Open, file.Path); err == nil && j.hasBackup(digest) {
			file.Digest = digest
		} else {
			unkept = append(unkept, file)
		}
	}
	if unkept == nil || fits(unkept, space) {
		return nil
	}
	what := unkept[0].Path
	if len(unkept) > 1 {
		what += fmt.Sprintf(" and %d more files", len(unkept)-1)
	}
	return fmt.Errorf("a backup of %s takes %s, and would fill the disk of %s, which has %s free; nothing was changed: "+
		"make room, name another state directory, or set backup = false",
		what, resource.Size(bytesOf(unkept, space.Block)), j.dir, resource.Size(space.Free))
}

// fits reports whether copies of the files leave some room: four times as much as they take, but no
// more than a tenth of the disk.
func fits(files []*pending, space host.Space) bool {
	if space.Size == 0 { // as in ramfs, which has no limit
		return true
	}
	need := bytesOf(files, space.Block)
	reserve := min(4*need, space.Size/10, maxReserve)
	return need+reserve <= space.Free && (space.FreeFiles < 0 || int64(len(files)) < space.FreeFiles)
}

// bytesOf adds up the sizes of files, each in whole blocks.
func bytesOf(files []*pending, block int64) (sum int64) {
	for _, file := range files {
		sum += (file.info.Size + block - 1) / block * block
	}
	return sum
}

// isSoleName reports whether there is a file at path, and it has no other hard link.
func isSoleName(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 1
}
