//go:build !linux

package host

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Other systems only write, check and send states, so the portable forms are enough.

const searchOnly = unix.O_RDONLY

func openLinkless(string) (dir, bool) { return dir{}, false }

func renameFresh(fromDir int, from string, toDir int, to string) error {
	return renameIfAbsent(fromDir, from, toDir, to)
}

func (d dir) isMountPoint(string) bool { return false }

// SetHostname is for Linux only.
func (w *Writer) SetHostname(string) error { return unix.ENOTSUP }

// SyncAll has all that was written reach the disk.
func SyncAll(...string) { _ = unix.Sync() }

func isOpenForWriting(*os.File) bool { return true }

func turnOffCopyOnWrite(*os.File) {}

// IsCopyOnWrite is for Linux only.
func (r *Reader) IsCopyOnWrite(string) bool { return false }

// InMemory is for Linux only.
func InMemory(io.Reader) (string, func(), error) { return "", nil, unix.ENOTSUP }
