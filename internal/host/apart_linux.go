package host

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"

	"golang.org/x/sys/unix"
)

// ConnectionBetween returns both ends of a TCP connection between any two addresses. It is made in a
// network namespace of its own, so no packet leaves the machine.
func ConnectionBetween(client netip.Addr, server netip.AddrPort) (near, far *net.TCPConn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // the thread is left in that namespace, and so must end with this goroutine
		err = unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = setUpLoopback(client, server.Addr())
		}
		if err == nil {
			near, far, err = connectWithin(client, server)
		}
	}()
	<-done
	if err != nil {
		return nil, nil, fmt.Errorf("make a network of its own: %w", err)
	}
	return near, far, nil
}

func connectWithin(client netip.Addr, server netip.AddrPort) (near, far *net.TCPConn, _ error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(server))
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	near, err = net.DialTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(client, 0)), net.TCPAddrFromAddrPort(server))
	if err != nil {
		return nil, nil, err
	}
	far, err = listener.AcceptTCP()
	return near, far, err
}

// loopbackIndex is that of the one interface in a new namespace.
const loopbackIndex = 1

// setUpLoopback brings the interface up, with more addresses.
func setUpLoopback(addresses ...netip.Addr) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var link bytes.Buffer
	err = binary.Write(&link, binary.NativeEndian, unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP})
	err = errors.Join(err, askKernel(fd, unix.RTM_SETLINK, link.Bytes()))
	for _, address := range addresses {
		header := unix.IfAddrmsg{Family: unix.AF_INET6, Prefixlen: uint8(address.BitLen()), Flags: unix.IFA_F_NODAD, Index: loopbackIndex}
		if address.Is4() {
			header.Family = unix.AF_INET
		}
		local := unix.RtAttr{Len: uint16(unix.SizeofRtAttr + address.BitLen()/8), Type: unix.IFA_LOCAL}
		var body bytes.Buffer
		err = errors.Join(err, binary.Write(&body, binary.NativeEndian, header), binary.Write(&body, binary.NativeEndian, local))
		if added := askKernel(fd, unix.RTM_NEWADDR, append(body.Bytes(), address.AsSlice()...)); !errors.Is(added, unix.EEXIST) {
			err = errors.Join(err, added)
		}
	}
	return err
}

// askKernel sends one netlink request, and returns the kernel's answer to it.
func askKernel(fd int, kind uint16, body []byte) error {
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE}
	request, _ := binary.Append(nil, binary.NativeEndian, header) // it has a fixed size
	if _, err := unix.Write(fd, append(request, body...)); err != nil {
		return err
	}
	answer := make([]byte, 1024)
	if _, err := unix.Read(fd, answer); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
