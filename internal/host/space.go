package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Space is the room on a file system. It leaves out what is reserved for root.
type Space struct {
	// Size, Free and Block are in bytes.
	Size, Free, Block int64
	// FreeFiles is how many more files it can hold, or -1 if it sets no limit.
	FreeFiles int64

	device uint64
}

// SpaceAt returns the room on the file system that holds path, or would if it were made.
//
//nolint:unconvert // the fields' widths differ between systems
func SpaceAt(path string) (Space, error) {
	var (
		system unix.Statfs_t
		st     unix.Stat_t
	)
	err := errors.Join(unix.Stat(path, &st), unix.Statfs(path, &system))
	if isMissing(err) && path != "/" {
		return SpaceAt(filepath.Dir(path))
	}
	if err != nil {
		return Space{}, &fs.PathError{Op: "see how much room is left for", Path: path, Err: err}
	}
	block := int64(system.Bsize)
	space := Space{Size: int64(system.Blocks) * block, Free: int64(system.Bavail) * block, Block: block, FreeFiles: -1, device: uint64(st.Dev)}
	if system.Files > 0 {
		space.FreeFiles = int64(system.Ffree)
	}
	return space, nil
}

// CanAdopt reports whether a file could become part of this file system's other directories without a copy.
func (s Space) CanAdopt(file Info) bool { return file.device == s.device && file.IsSoleName() }

// IsSoleName reports whether a file has no other hard link.
func (i Info) IsSoleName() bool { return i.links == 1 }

// LinkAside gives a file that is about to be removed a second name, so that its content outlives the
// removal at no cost. It fails if that content could still change: by another name, or by a process that
// has the file open for writing.
func (r *Reader) LinkAside(path, aside string) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	f, err := d.openRegular(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	opened, err := statOpen(f)
	if err != nil {
		return err
	}
	if !opened.IsSoleName() || isOpenForWriting(f) {
		return fmt.Errorf("%s can still be written to", path)
	}
	if err := unix.Linkat(d.fd, name, unix.AT_FDCWD, aside, 0); err != nil {
		return d.wrap("link", name, err)
	}
	if linked, err := statOnDisk(aside); err != nil || linked.inode != opened.inode {
		return errors.Join(fmt.Errorf("%s was replaced while it was being linked", path), err, os.Remove(aside))
	}
	return nil
}
