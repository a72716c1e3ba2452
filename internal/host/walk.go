package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40

// dir is an open directory. Managed files are reached through one, by name and without following
// links, so nobody can redirect a write between the check and the use.
type dir struct {
	fd   int
	path string // with links resolved
}

func (d dir) close() { _ = unix.Close(d.fd) }

func (d dir) join(name string) string { return filepath.Join(d.path, name) }

// trusted reports whether uid could have changed the machine without our help.
func trusted(uid int) bool { return uid == 0 || uid == os.Geteuid() }

// openParent opens the directory that holds path, and returns path's name within it.
func openParent(path string) (dir, string, error) {
	if path == "/" {
		d, err := openDir("/")
		return d, ".", err
	}
	d, err := openDir(filepath.Dir(path))
	return d, filepath.Base(path), err
}

// openDir walks to an absolute path a name at a time, following only the links of trusted owners.
func openDir(path string) (dir, error) {
	if !filepath.IsAbs(path) {
		return dir{}, fmt.Errorf("open %s: the path is not absolute", path)
	}
	if d, ok := openLinkless(path); ok {
		return d, nil
	}
	at, err := dir{fd: unix.AT_FDCWD}.enter("/")
	if err != nil {
		return dir{}, err
	}
	names := strings.Split(path, "/")
	links := 0
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		if name == "" || name == "." {
			continue
		}
		next, err := at.enter(name)
		if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			var target string
			target, err = at.followable(name)
			if err == nil {
				links++
				if links > maxLinks {
					at.close()
					return dir{}, &fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}
				}
				names = append(strings.Split(target, "/"), names...)
				if !filepath.IsAbs(target) {
					continue
				}
				next, err = dir{fd: unix.AT_FDCWD}.enter("/")
			}
		}
		at.close()
		if err != nil {
			return dir{}, err
		}
		at = next
	}
	return at, nil
}

func (d dir) enter(name string) (dir, error) {
	fd, err := d.openat(name, searchOnly|unix.O_DIRECTORY, 0)
	return dir{fd: fd, path: d.join(name)}, err
}

func (d dir) openat(name string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(d.fd, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, d.wrap("open", name, err)
		}
	}
}

// open opens an entry itself, never what it links to. O_NONBLOCK keeps a planted FIFO from
// hanging the run.
func (d dir) open(name string, flags int, mode uint32) (*os.File, error) {
	fd, err := d.openat(name, flags|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), d.join(name)), nil
}

// followable returns the target of the link called name, if it is safe to follow.
func (d dir) followable(name string) (string, error) {
	link, err := d.stat(name)
	switch {
	case err != nil:
		return "", err
	case link.Kind != Symlink:
		return "", d.wrap("open", name, unix.ENOTDIR)
	case !trusted(link.UID):
		return "", fmt.Errorf("%s is a symlink to %s that user %d owns, so it is not followed; remove it, or declare the real path",
			d.join(name), link.Target, link.UID)
	}
	// The owner and the target come from two system calls; they must describe one link.
	if again, err := d.stat(name); err != nil || again != link {
		return "", fmt.Errorf("%s changed while it was being read", d.join(name))
	}
	return link.Target, nil
}

// sync makes the directory's entries durable.
func (d dir) sync() error {
	f, err := d.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some network and FUSE file systems cannot sync a directory.
	if err := f.Sync(); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	return nil
}

func (d dir) wrap(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.join(name), Err: err}
}
