package host

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	capabilityXattr = "security.capability"
	labelXattr      = "security.selinux"
	aclXattr        = "system.posix_acl_access"
)

// Xattrs holds the extended attributes of a file or directory, among them its ACLs, SELinux label and
// capabilities. Nil means that they are not known, and empty that there are none.
type Xattrs map[string][]byte

// Agree reports whether two sets are the same, as far as both are known. It ignores the SELinux label,
// which the system changes by itself.
func (x Xattrs) Agree(other Xattrs) bool {
	if x == nil || other == nil {
		return true
	}
	return maps.EqualFunc(x.unlabelled(), other.unlabelled(), bytes.Equal)
}

func (x Xattrs) unlabelled() Xattrs {
	x = maps.Clone(x)
	delete(x, labelXattr)
	return x
}

// Xattrs returns those of path, as it is on the disk. Of a device, a socket or a pipe, it returns only the ACL.
func (r *Reader) Xattrs(path string) (Xattrs, error) {
	if info, err := statOnDisk(path); err == nil && info.Kind == Special {
		return specialXattrs(path)
	}
	f, err := openEntry(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readXattrs(f)
}

func openEntry(path string) (*os.File, error) {
	d, name, err := openParent(path)
	if err != nil {
		return nil, err
	}
	defer d.close()
	return d.open(name, unix.O_RDONLY, 0)
}

func readXattrs(f *os.File) (Xattrs, error) {
	fd := int(f.Fd())
	found := Xattrs{}
	n, err := unix.Flistxattr(fd, nil)
	if errors.Is(err, unix.ENOTSUP) || (err == nil && n == 0) {
		return found, nil
	}
	buf := make([]byte, 64<<10) // the kernel's limit, for the list and for one value
	n, err = unix.Flistxattr(fd, buf)
	if err != nil {
		return nil, &fs.PathError{Op: "list attributes of", Path: f.Name(), Err: err}
	}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		// IMA and EVM hold digests of the old content, which would condemn the new.
		if name == "" || name == "security.ima" || name == "security.evm" {
			continue
		}
		size, err := unix.Fgetxattr(fd, name, buf)
		if err != nil {
			return nil, &fs.PathError{Op: "read " + name + " of", Path: f.Name(), Err: err}
		}
		found[name] = bytes.Clone(buf[:size])
	}
	return found, nil
}

// SetXattrs gives a file or directory these extended attributes, and takes away any others but its label.
func (w *Writer) SetXattrs(path string, want Xattrs) error {
	if info, err := statOnDisk(path); err == nil && info.Kind == Special {
		return withACLHolder(path, func(holder aclHolder) error { return holder.set(aclXattr, want[aclXattr]) })
	}
	f, err := openEntry(path)
	if err != nil {
		return err
	}
	defer f.Close()
	have, err := readXattrs(f)
	if err != nil {
		return err
	}
	for name := range have {
		if _, wanted := want[name]; wanted || name == labelXattr {
			continue
		}
		if err := unix.Fremovexattr(int(f.Fd()), name); err != nil {
			return &fs.PathError{Op: "remove " + name + " from", Path: path, Err: err}
		}
	}
	return setAttrs(f, Attrs{}, want)
}
