package network

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Rename renames a link. One that is up is taken down for it, and so loses its routes. It needs neither
// udev nor iproute2.
func Rename(old, name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	wasUp, err := setUp(fd, old, false)
	if err != nil {
		return err
	}
	var request [40]byte // struct ifreq: two names, and room for its other uses
	copy(request[:unix.IFNAMSIZ-1], old)
	copy(request[unix.IFNAMSIZ:2*unix.IFNAMSIZ-1], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFNAME, uintptr(unsafe.Pointer(&request))); errno != 0 {
		_, err = setUp(fd, old, wasUp)
		return errors.Join(errno, err)
	}
	_, err = setUp(fd, name, wasUp)
	return err
}

// setUp brings a link up or down, and reports whether it was up.
func setUp(fd int, name string, up bool) (bool, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return false, err
	}
	if err := unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request); err != nil {
		return false, err
	}
	wasUp := request.Uint16()&unix.IFF_UP != 0
	if wasUp == up {
		return wasUp, nil
	}
	request.SetUint16(request.Uint16() ^ unix.IFF_UP)
	return wasUp, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
