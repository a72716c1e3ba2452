package host

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Mkdir makes a directory, which appears with its owner and mode already set.
func (w *Writer) Mkdir(path string, attrs Attrs) error {
	return w.place(path, Directory, renameFresh, func(d dir, temp string) error {
		if err := unix.Mkdirat(d.fd, temp, 0o700); err != nil {
			return &fs.PathError{Op: "make directory", Path: path, Err: err}
		}
		f, err := d.open(temp, unix.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		if attrs.Mode == nil {
			made, err := statOpen(f)
			if err != nil {
				return err
			}
			attrs.Mode = new(DefaultDirMode | made.Mode&unix.S_ISGID) // setgid is handed down
		}
		return setAttrs(f, attrs, nil)
	})
}

// MkdirAll makes the missing directories of path. Each belongs to the owner of the one it is made
// in, so the way to a file deep in someone's home is theirs.
func (w *Writer) MkdirAll(path string) error {
	if _, err := w.RealDir(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := w.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	parentPath, err := w.RealDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	parent, err := w.Stat(parentPath)
	if err != nil {
		return err
	}
	var attrs Attrs
	if !trusted(parent.UID) && unix.Geteuid() == 0 {
		attrs = Attrs{UID: &parent.UID, GID: &parent.GID}
	}
	err = w.Mkdir(path, attrs)
	if errors.Is(err, fs.ErrExist) { // a neighbour made it, or it is a dangling link
		_, err = w.RealDir(path)
	}
	return err
}

// Symlink makes path a link to target in one step, in place of any file or link there.
func (w *Writer) Symlink(path, target string, attrs Attrs) error {
	return w.place(path, Symlink, unix.Renameat, func(d dir, temp string) error {
		if err := unix.Symlinkat(target, d.fd, temp); err != nil {
			return &fs.PathError{Op: "make symlink", Path: path, Err: err}
		}
		uid, gid := attrs.ids()
		return d.wrap("chown", filepath.Base(path), unix.Fchownat(d.fd, temp, uid, gid, unix.AT_SYMLINK_NOFOLLOW))
	})
}

// place has build make an entry under a temporary name, then gives it its real one.
func (w *Writer) place(path string, kind Kind, rename func(int, string, int, string) error, build func(d dir, temp string) error) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	temp := temporaryName()
	gone, err := w.journal.Temporary(d.join(temp))
	if err != nil {
		return err
	}
	defer gone()
	err = build(d, temp)
	if err == nil {
		err = w.label(d, temp, d.join(name), kind)
	}
	if err == nil {
		err = d.wrap("create", name, rename(d.fd, temp, d.fd, name))
	}
	if err != nil {
		return errors.Join(err, d.remove(temp))
	}
	return d.sync()
}

// Remove removes a file, link or empty directory. Nothing being there is success.
func (w *Writer) Remove(path string) error {
	d, name, err := openParent(path)
	if isMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer d.close()
	return d.remove(name)
}

func (d dir) remove(name string) error {
	info, err := d.stat(name)
	if err != nil || !info.Exists() {
		return err
	}
	flags := 0
	if info.Kind == Directory {
		flags = unix.AT_REMOVEDIR
	}
	err = unix.Unlinkat(d.fd, name, flags)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("remove %s: it is a mount point; unmount it first", d.join(name))
	}
	return d.wrap("remove", name, err)
}

// renameIfAbsent is renameFresh for systems that cannot do it in one step.
func renameIfAbsent(fromDir int, from string, toDir int, to string) error {
	var st unix.Stat_t
	if unix.Fstatat(toDir, to, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	return unix.Renameat(fromDir, from, toDir, to)
}
