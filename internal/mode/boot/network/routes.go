package network

import (
	"encoding/binary"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// DefaultRoute returns the link and the gateway of the kernel's first default route, for IPv4 or else for
// IPv6, whose gateway is left out. The link is "" if there is none. procfs is the directory that stands for /proc.
func DefaultRoute(procfs string) (link string, gateway netip.Addr) {
	table, _ := os.ReadFile(procfs + "/net/route") // without the file, there is no route
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			var octets [4]byte
			value, _ := strconv.ParseUint(fields[2], 16, 32) // the kernel has written it
			binary.NativeEndian.PutUint32(octets[:], uint32(value))
			return fields[0], netip.AddrFrom4(octets)
		}
	}
	table, _ = os.ReadFile(procfs + "/net/ipv6_route")
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) > 9 && fields[1] == "00" && fields[9] != "lo" {
			return fields[9], netip.Addr{}
		}
	}
	return "", netip.Addr{}
}
