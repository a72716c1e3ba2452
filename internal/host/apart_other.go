//go:build !linux

package host

import (
	"errors"
	"net"
	"net/netip"
)

// ConnectionBetween needs Linux's network namespaces.
func ConnectionBetween(netip.Addr, netip.AddrPort) (near, far *net.TCPConn, _ error) {
	return nil, nil, errors.ErrUnsupported
}
