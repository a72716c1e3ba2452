package network

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Rename renames a link that is down. It needs neither udev nor iproute2.
func Rename(old, name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var request [40]byte // struct ifreq: two names, and room for its other uses
	copy(request[:unix.IFNAMSIZ-1], old)
	copy(request[unix.IFNAMSIZ:2*unix.IFNAMSIZ-1], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFNAME, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}
