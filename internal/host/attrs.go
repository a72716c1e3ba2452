package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Attrs are the owner and mode that a path should have. A nil field keeps what is there.
type Attrs struct {
	UID, GID *int
	Mode     *uint32
}

// ModeBits returns a mode's permissions as chmod numbers them, with the setuid, setgid and sticky bits.
func ModeBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// ModeOfCopy is ModeBits without the setuid and setgid bits of a user's file, whose copy would run as another.
func ModeOfCopy(source fs.FileInfo) uint32 {
	mode := source.Mode()
	if stat, ok := source.Sys().(*syscall.Stat_t); !source.IsDir() && (!ok || !trusted(int(stat.Uid))) {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	return ModeBits(mode)
}

// over fills the gaps in a from the file that it replaces or alters.
func (a Attrs) over(old Info) Attrs {
	if a.Mode == nil {
		mode := old.Mode
		if a.takesFromUser(old) && old.Kind == File {
			mode &^= unix.S_ISUID | unix.S_ISGID
		}
		a.Mode = &mode
	}
	if a.UID == nil {
		a.UID = &old.UID
	}
	if a.GID == nil {
		a.GID = &old.GID
	}
	return a
}

// takesFromUser reports whether a hands an unprivileged user's file to another owner or group.
// Such a file must lose its setuid bit, or a user could plant a program and have us make it root's.
func (a Attrs) takesFromUser(old Info) bool {
	return !trusted(old.UID) && a.changesOwner(old)
}

func (a Attrs) changesOwner(old Info) bool {
	return (a.UID != nil && *a.UID != old.UID) || (a.GID != nil && *a.GID != old.GID)
}

func (a Attrs) ids() (uid, gid int) {
	uid = -1
	gid = -1
	if a.UID != nil {
		uid = *a.UID
	}
	if a.GID != nil {
		gid = *a.GID
	}
	return uid, gid
}

// setAttrs works in the one order that loses nothing: a change of owner clears setuid bits and
// capabilities, and setting an ACL rewrites the mode.
func setAttrs(f *os.File, a Attrs, keep Xattrs) error {
	now, err := statOpen(f)
	if err != nil {
		return err
	}
	if a.changesOwner(now) {
		if err := f.Chown(a.ids()); err != nil {
			return err
		}
	}
	for name, value := range keep {
		// A file system labelled as a whole by its mount options shows a label but takes none.
		if err := unix.Fsetxattr(int(f.Fd()), name, value, 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
			return &fs.PathError{Op: "keep " + name + " on", Path: f.Name(), Err: err}
		}
	}
	if a.Mode == nil {
		return nil
	}
	if err := unix.Fchmod(int(f.Fd()), *a.Mode); err != nil {
		return &fs.PathError{Op: "chmod", Path: f.Name(), Err: err}
	}
	return nil
}

// SetAttrs changes the owner and mode of path itself. Links and special files take only an owner.
func (w *Writer) SetAttrs(path string, a Attrs) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	info, err := d.stat(name)
	if err != nil {
		return err
	}
	if info.Kind == Symlink || info.Kind == Special {
		uid, gid := a.ids()
		return d.wrap("chown", name, unix.Fchownat(d.fd, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW))
	}

	f, err := d.open(name, unix.O_RDONLY, 0)
	if errors.Is(err, fs.ErrPermission) && a.Mode != nil && !a.changesOwner(info) {
		// An owner who may not read a file may still change its mode.
		return d.wrap("chmod", name, unix.Fchmodat(d.fd, name, *a.Mode, 0))
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err = statOpen(f)
	if err != nil {
		return err
	}
	if err := d.refusePlantedLink(name, info, a); err != nil {
		return err
	}
	keep := Xattrs{}
	if info.Kind == File && a.changesOwner(info) {
		all, err := readXattrs(f)
		if err != nil {
			return err
		}
		if value, ok := all[capabilityXattr]; ok {
			keep[capabilityXattr] = value
		}
	}
	return setAttrs(f, a.over(info), keep)
}

// refusePlantedLink stops a user from gaining someone else's file by hard-linking it into a
// directory of their own whose contents we give to them.
func (d dir) refusePlantedLink(name string, info Info, a Attrs) error {
	if info.Kind != File || info.links < 2 || !a.changesOwner(info) {
		return nil
	}
	parent, err := d.stat(".")
	if err != nil || trusted(parent.UID) || parent.UID == info.UID || hardLinksProtected() {
		return err
	}
	return fmt.Errorf("%s is a hard link to a file of user %d in a directory of user %d, who may have planted it; its owner is left alone",
		d.join(name), info.UID, parent.UID)
}

func hardLinksProtected() bool {
	setting, err := os.ReadFile("/proc/sys/fs/protected_hardlinks")
	return err == nil && strings.TrimSpace(string(setting)) == "1"
}
