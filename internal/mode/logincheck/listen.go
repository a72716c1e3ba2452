package logincheck

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// listens are the addresses on which sshd will listen once its files, as they are now, have been read.
type listens []netip.AddrPort

func readListens(ctx context.Context, h *host.Reader, settings sshdSettings) (all listens) {
	for _, name := range []string{"ssh.socket", "sshd.socket"} {
		if systemd.FileOf(h, name) == "" {
			continue
		}
		if unit, err := systemd.For(h).Unit(ctx, name); err == nil && unit.FileState == "enabled" && !unit.FollowsConfig(h) {
			return listensOfSocket(systemd.OptionsOf(h, name))
		}
	}
	for _, text := range settings["listenaddress"] {
		text, _, _ = strings.Cut(text, " ")
		if address, err := netip.ParseAddrPort(text); err == nil {
			all = append(all, address)
		}
	}
	return all
}

func listensOfSocket(options []*systemd.Option) (all listens) {
	for _, option := range options {
		if option.Name != "ListenStream" {
			continue
		}
		port, portErr := strconv.ParseUint(strings.TrimPrefix(option.Value, "[::]:"), 10, 16)
		address, err := netip.ParseAddrPort(option.Value)
		switch {
		case option.Value == "":
			all = nil
		case portErr == nil:
			all = append(all, netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port)), netip.AddrPortFrom(netip.IPv6Unspecified(), uint16(port)))
		case err == nil:
			all = append(all, address)
		}
	}
	return all
}

// portsAt returns the ports on which one of the host's addresses is served.
func (all listens) portsAt(address netip.Addr) (ports []uint16) {
	for _, l := range all {
		if l.Addr() == address || (l.Addr().IsUnspecified() && l.Addr().Is4() == address.Is4()) {
			ports = append(ports, l.Port())
		}
	}
	return ports
}

func (all listens) serve(address netip.AddrPort) bool {
	return address.IsValid() && slices.Contains(all.portsAt(address.Addr()), address.Port())
}
