package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Kind is what stands at a path.
type Kind string

// The kinds, named as messages and the journal name them.
const (
	Absent    Kind = "absent"
	File      Kind = "file"
	Directory Kind = "directory"
	Symlink   Kind = "symlink"
	Special   Kind = "device, socket or pipe"
)

// Info describes a path itself, never what it links to. Two equal Infos mean an untouched path.
type Info struct {
	Kind     Kind
	Mode     uint32 // permissions, with the setuid, setgid and sticky bits
	UID, GID int
	Size     int64
	Target   string // of a symlink
	Changed  int64  // ctime, in nanoseconds since 1970

	device, inode, links uint64
}

// Exists reports whether anything is there.
func (i Info) Exists() bool { return i.Kind != Absent }

//nolint:unconvert // the fields' widths differ between systems
func infoOf(st *unix.Stat_t) Info {
	info := Info{
		Kind: Special, Mode: uint32(st.Mode) & 0o7777, UID: int(st.Uid), GID: int(st.Gid),
		Size: st.Size, Changed: st.Ctim.Nano(),
		device: uint64(st.Dev), inode: st.Ino, links: uint64(st.Nlink),
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Kind = File
	case unix.S_IFDIR:
		info.Kind = Directory
	case unix.S_IFLNK:
		info.Kind = Symlink
	}
	return info
}

func (d dir) stat(name string) (Info, error) {
	var st unix.Stat_t
	err := unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return Info{Kind: Absent}, nil
	}
	if err != nil {
		return Info{}, d.wrap("stat", name, err)
	}
	info := infoOf(&st)
	if info.Kind == Symlink {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(d.fd, name, buf)
		if err != nil {
			return Info{}, d.wrap("read link", name, err)
		}
		info.Target = string(buf[:n])
	}
	return info, nil
}

func statOpen(f *os.File) (Info, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: f.Name(), Err: err}
	}
	return infoOf(&st), nil
}

// Stat describes path. Nothing being there is an answer; being unable to look is an error.
func (r *Reader) Stat(path string) (Info, error) {
	r.NoticePath(path, false)
	seen := r.machine.Forecast.lookUp(path, false)
	if seen.loops {
		return Info{}, &fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}
	}
	if info, ok := seen.described(); ok {
		return info, nil
	}
	return statOnDisk(seen.diskPath)
}

func statOnDisk(path string) (Info, error) {
	d, name, err := openParent(path)
	if isMissing(err) {
		return Info{Kind: Absent}, nil
	}
	if err != nil {
		return Info{}, err
	}
	defer d.close()
	return d.stat(name)
}

// Exists reports whether path leads to anything, through any links.
func (r *Reader) Exists(path string) (bool, error) {
	r.NoticePath(path, false)
	seen := r.machine.Forecast.lookUp(path, true)
	if seen.loops {
		return false, &fs.PathError{Op: "stat", Path: path, Err: unix.ELOOP}
	}
	if seen.planned != nil {
		return seen.planned.info.Exists(), nil
	}
	if seen.hidden {
		return false, nil
	}
	_, err := os.Stat(seen.diskPath)
	if isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// RealDir returns the directory that path leads to through trusted links.
func (r *Reader) RealDir(path string) (string, error) {
	seen := r.machine.Forecast.lookUp(path, true)
	if info, ok := seen.described(); ok {
		if info.Kind != Directory {
			return "", notThere(path, info)
		}
		return seen.path, nil
	}
	d, err := openDir(seen.diskPath)
	if err != nil {
		return "", err
	}
	d.close()
	return d.path, nil
}

// RealPath returns the path that path leads to through trusted links, whether or not anything is there.
func (r *Reader) RealPath(path string) (string, error) {
	r.NoticePath(path, false)
	seen := r.machine.Forecast.lookUp(path, true)
	if _, ok := seen.described(); !ok {
		return realPathOnDisk(seen.diskPath)
	}
	if parent, err := r.Stat(filepath.Dir(seen.path)); err != nil || parent.Kind != Directory {
		return path, err
	}
	return seen.path, nil
}

func realPathOnDisk(path string) (string, error) {
	for range maxLinks {
		d, name, err := openParent(path)
		if isMissing(err) {
			return path, nil
		}
		if err != nil {
			return "", err
		}
		target, err := d.followable(name)
		d.close()
		if errors.Is(err, unix.ENOTDIR) { // it is no link
			return d.join(name), nil
		}
		if err != nil {
			return "", err
		}
		path = filepath.Clean(target)
		if !filepath.IsAbs(target) {
			path = d.join(target)
		}
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}
}

// IsMountPoint reports whether something is mounted on path.
func (r *Reader) IsMountPoint(path string) (bool, error) {
	seen := r.machine.Forecast.lookUp(path, false)
	if r.machine.Forecast.isUnmounted(seen.path) { // what the mount hides cannot be seen
		return false, &fs.PathError{Op: "look into", Path: path, Err: ErrPending}
	}
	d, name, err := openParent(seen.diskPath)
	if _, planned := seen.described(); planned && isMissing(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer d.close()
	return d.isMountPoint(name), nil
}

// List returns the names in a directory, sorted.
func (r *Reader) List(path string) ([]string, error) {
	r.NoticePath(path, true)
	seen := r.machine.Forecast.lookUp(path, true)
	if info, ok := seen.described(); ok && info.Kind != Directory {
		return nil, notThere(path, info)
	}
	if seen.hidden {
		return r.machine.Forecast.list(seen.path, nil), nil
	}
	names, err := listOnDisk(seen.diskPath)
	if err != nil {
		return nil, err
	}
	return r.machine.Forecast.list(seen.path, names), nil
}

func listOnDisk(path string) ([]string, error) {
	d, err := openDir(path)
	if err != nil {
		return nil, err
	}
	defer d.close()
	f, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Open opens a managed file for reading, as it is on the disk. It refuses anything but a regular file.
func (r *Reader) Open(path string) (*os.File, error) {
	r.NoticePath(path, true)
	d, name, err := openParent(path)
	if err != nil {
		return nil, err
	}
	defer d.close()
	return d.openRegular(name, unix.O_RDONLY)
}

func (d dir) openRegular(name string, flags int) (*os.File, error) {
	f, err := d.open(name, flags, 0)
	if err != nil {
		return nil, err
	}
	info, err := statOpen(f)
	if err == nil && info.Kind != File {
		err = fmt.Errorf("%s is a %s, not a file", f.Name(), info.Kind)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
