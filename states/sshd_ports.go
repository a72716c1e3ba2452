package states

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/states/internal/settings"
)

// SSHDArguments returns the arguments with which sshd's unit starts it.
func SSHDArguments(h *host.Reader) ([]string, error) {
	for _, unit := range []string{"ssh.service", "sshd.service"} {
		if systemd.FileOf(h, unit) != "" {
			return systemd.CommandInFiles(h, unit).Arguments(h)
		}
	}
	return nil, nil
}

// SSHDPorts returns the ports on which sshd listens now, and those on which it will after its next start.
// Without an sshd that is 22, so that one which is installed later can be reached.
func SSHDPorts(ctx context.Context, h *host.Reader) ([]int, error) {
	args, err := SSHDArguments(h)
	if err != nil {
		return nil, err
	}
	spelt, err := settings.SSHDPorts(h, args)
	if err != nil {
		return nil, err
	}
	for _, unit := range []string{"ssh.socket", "sshd.socket"} {
		addresses, err := socketAddresses(ctx, h, unit)
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			spelt = append(spelt, address[strings.LastIndexByte(address, ':')+1:])
		}
	}
	ports, err := h.ListeningPorts(isSSHListener)
	for _, text := range spelt {
		port, err := strconv.Atoi(text)
		if err != nil {
			port, _ = net.DefaultResolver.LookupPort(ctx, "tcp", text) // sshd refuses a name that /etc/services lacks
		}
		if port > 0 && port <= 65535 {
			ports = append(ports, port)
		}
	}
	if ports == nil {
		ports = []int{22}
	}
	slices.Sort(ports)
	return slices.Compact(ports), err
}

// isSSHListener leaves out the processes of sessions, whose listening ports are their users' forwardings.
func isSSHListener(p host.Process) bool {
	if p.Name != "sshd" {
		return false
	}
	title := strings.Join(p.Arguments(), " ")
	return !strings.HasPrefix(title, "sshd: ") || strings.Contains(title, " [listener]")
}

// socketAddresses returns what a socket listens on, and will after its next start. One that is neither
// active nor enabled has none.
func socketAddresses(ctx context.Context, h *host.Reader, unit string) ([]string, error) {
	if systemd.FileOf(h, unit) == "" {
		return nil, nil
	}
	var now systemd.Unit
	isRunning, err := systemd.Running(h)
	if isRunning {
		now, err = systemd.For(h).Unit(ctx, unit)
	}
	enablesIt := func(link string) bool { return strings.HasSuffix(link, ".wants/"+unit) }
	if err != nil || (!now.Active() && !slices.ContainsFunc(systemd.LinksOf(h, unit), enablesIt)) {
		return nil, err
	}
	var addresses []string
	for _, option := range systemd.OptionsOf(h, unit) {
		switch {
		case option.Name != "ListenStream":
		case option.Value == "":
			addresses = nil
		default:
			addresses = append(addresses, option.Value)
		}
	}
	if now.Active() {
		addresses = append(addresses, now.Listens...)
	}
	return addresses, nil
}
