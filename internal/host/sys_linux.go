package host

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// searchOnly opens a directory that we may pass through but not list.
const searchOnly = unix.O_PATH

// openLinkless opens a directory in one system call, if no link is on the way. Linux has that since 5.6.
func openLinkless(path string) (dir, bool) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: searchOnly | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	return dir{fd: fd, path: filepath.Clean(path)}, err == nil
}

// SyncAll has all that was written to the file systems of these paths reach the disk.
func SyncAll(paths ...string) {
	synced := map[uint64]bool{}
	for _, path := range paths {
		var st unix.Stat_t
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			if unix.Fstat(fd, &st) == nil && !synced[st.Dev] {
				synced[st.Dev] = unix.Syncfs(fd) == nil
			}
			_ = unix.Close(fd)
		}
	}
}

// SetHostname sets the running kernel's host name.
func (w *Writer) SetHostname(name string) error {
	return os.NewSyscallError("set the host name", unix.Sethostname([]byte(name)))
}

// renameFresh renames only if nothing has the new name.
func renameFresh(fromDir int, from string, toDir int, to string) error {
	err := unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return renameIfAbsent(fromDir, from, toDir, to)
	}
	return err
}

func (d dir) isMountPoint(name string) bool {
	var st unix.Statx_t
	err := unix.Statx(d.fd, name, unix.AT_SYMLINK_NOFOLLOW, 0, &st)
	if err == nil && st.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	}
	// Before Linux 5.8 only a directory on another device gives itself away.
	entry, err := d.stat(name)
	if err != nil || entry.Kind != Directory {
		return false
	}
	parent, err := d.stat(".")
	return err == nil && parent.device != entry.device
}

// isOpenForWriting asks by way of a read lease, which the kernel grants only if nobody has f open so.
// Where there are no leases, the answer is no.
func isOpenForWriting(f *os.File) bool {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing f ends it too
	}
	return errors.Is(err, unix.EAGAIN)
}

// noCopyOnWrite is the flag of chattr +C, and compressed that of chattr +c.
const (
	noCopyOnWrite = 0x00800000
	compressed    = 0x00000004
)

// turnOffCopyOnWrite works only on an empty file. Most file systems have no such flag, and need none.
func turnOffCopyOnWrite(f *os.File) {
	if flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS); err == nil && isOnBtrfs(f) {
		_ = unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^compressed))
		_ = unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^compressed|noCopyOnWrite))
	}
}

func isOnBtrfs(f *os.File) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &st) == nil && uint32(st.Type) == unix.BTRFS_SUPER_MAGIC
}

// IsCopyOnWrite reports whether a file is one that the kernel refuses to swap to, as btrfs makes them by default.
func (r *Reader) IsCopyOnWrite(path string) bool {
	f, err := r.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS)
	return err == nil && isOnBtrfs(f) && flags&noCopyOnWrite == 0
}

// InMemory returns a path at which our own programs can read or run content that is in no file, until release is called.
func InMemory(content io.Reader) (path string, release func(), err error) {
	fd, err := unix.MemfdCreate("trueup", unix.MFD_CLOEXEC)
	if err != nil {
		return "", nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	release = func() { _ = f.Close() }
	self, err := os.Readlink("/proc/self") // our id there, which in an image need not be the one that we know
	if err == nil {
		_, err = io.Copy(f, content)
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return "/proc/" + self + "/fd/" + strconv.Itoa(fd), release, nil
}
