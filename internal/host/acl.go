package host

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const defaultACLXattr = "system.posix_acl_default"

// ErrNoACLs is wrapped by the error for a path whose file system cannot have ACLs.
var ErrNoACLs = errors.New("its file system has no POSIX ACLs, or is mounted without them")

// ACLs are a path's access and default lists, as the kernel encodes them. Each is empty if there is none.
type ACLs struct{ Access, Default []byte }

// ACLs returns those of path itself, as they are on the disk. For a path that a plan has yet to make,
// they are what it would inherit.
func (r *Reader) ACLs(path string) (ACLs, error) {
	var acls ACLs
	seen := r.machine.Forecast.lookUp(path, false)
	err := withACLHolder(seen.diskPath, func(holder aclHolder) (err error) {
		acls, err = holder.read()
		return err
	})
	if seen.planned == nil || !isMissing(err) {
		return acls, err
	}
	above, err := r.ACLs(filepath.Dir(seen.path))
	acls.Access = above.Default
	if seen.planned.info.Kind == Directory {
		acls.Default = above.Default
	}
	return acls, err
}

// EditACLs gives path itself the lists that edit makes of those which it has.
func (w *Writer) EditACLs(path string, edit func(Info, ACLs) (ACLs, error)) error {
	return withACLHolder(path, func(holder aclHolder) error {
		old, err := holder.read()
		if err != nil {
			return err
		}
		next, err := edit(holder.info, old)
		if err != nil {
			return err
		}
		if holder.mayBePlanted() {
			return fmt.Errorf("%s is a hard link in another user's directory, who may have planted it; its ACL is left alone", path)
		}
		if !bytes.Equal(next.Access, old.Access) {
			err = holder.set(aclXattr, next.Access)
		}
		if err == nil && !bytes.Equal(next.Default, old.Default) {
			err = holder.set(defaultACLXattr, next.Default)
		}
		return err
	})
}

// specialXattrs gives a path without an ACL the one that stands for its mode. To remove a later ACL would leave its mask in the mode.
func specialXattrs(path string) (found Xattrs, err error) {
	err = withACLHolder(path, func(holder aclHolder) error {
		value, err := holder.get(aclXattr)
		if err != nil {
			return err
		}
		if len(value) == 0 {
			const version, owner, group, other = 2, 0x01, 0x04, 0x20
			value = []byte{version, 0, 0, 0}
			for i, tag := range []byte{owner, group, other} {
				value = append(value, tag, 0, byte(holder.info.Mode>>(6-3*i)&7), 0, 0xff, 0xff, 0xff, 0xff)
			}
		}
		found = Xattrs{aclXattr: value}
		return nil
	})
	return found, err
}

// aclHolder is an entry of an open directory. It is not opened itself, since it may be a device or a socket.
type aclHolder struct {
	dir  dir
	name string
	info Info
}

func withACLHolder(path string, use func(aclHolder) error) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	info, err := d.stat(name)
	if err != nil {
		return err
	}
	if !info.Exists() {
		return notThere(path, info)
	}
	return use(aclHolder{dir: d, name: name, info: info})
}

// pinned names the entry by way of its open directory, so that no link can be put on the way to it.
func (h aclHolder) pinned() string { return fmt.Sprintf("/proc/self/fd/%d/%s", h.dir.fd, h.name) }

func (h aclHolder) read() (acls ACLs, err error) {
	acls.Access, err = h.get(aclXattr)
	if err == nil && h.info.Kind == Directory {
		acls.Default, err = h.get(defaultACLXattr)
	}
	return acls, err
}

func (h aclHolder) get(attribute string) ([]byte, error) {
	for {
		size, err := unix.Lgetxattr(h.pinned(), attribute, nil)
		if err != nil {
			return nil, h.wrap("read the ACL of", err)
		}
		value := make([]byte, size)
		size, err = unix.Lgetxattr(h.pinned(), attribute, value)
		if !errors.Is(err, unix.ERANGE) { // it has just grown
			return value[:max(size, 0)], h.wrap("read the ACL of", err)
		}
	}
}

func (h aclHolder) set(attribute string, value []byte) error {
	if len(value) == 0 {
		return h.wrap("remove the ACL of", unix.Lremovexattr(h.pinned(), attribute))
	}
	return h.wrap("set the ACL of", unix.Lsetxattr(h.pinned(), attribute, value, 0))
}

func (h aclHolder) wrap(op string, err error) error {
	switch {
	case errors.Is(err, unix.ENODATA):
		return nil
	case errors.Is(err, unix.ENOTSUP):
		return &fs.PathError{Op: op, Path: h.dir.join(h.name), Err: ErrNoACLs}
	case errors.Is(err, unix.ENOENT) && unix.Access("/proc/self/fd", unix.F_OK) != nil:
		return fmt.Errorf("%s %s: /proc is not mounted", op, h.dir.join(h.name))
	}
	return h.dir.wrap(op, h.name, err)
}

func (h aclHolder) mayBePlanted() bool {
	if h.info.Kind == Directory || h.info.links < 2 {
		return false
	}
	parent, err := h.dir.stat(".")
	return err != nil || (!trusted(parent.UID) && parent.UID != h.info.UID && !hardLinksProtected())
}
