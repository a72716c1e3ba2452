package logincheck

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/states"
)

// An sshd that has not read its new files proves nothing of them, and it is not ours to restart. So the
// login is also made to a trial sshd, which reads them and serves that one connection.

// hasUnreadFiles reports whether the run has changed a file of sshd's, and has not been seen to refresh sshd for it.
func (d Dir) hasUnreadFiles(p *pending) bool {
	var read []string
	for _, r := range d.refreshes() {
		if r.Watcher.Type == "service" && slices.Contains(sshdUnits(), r.Watcher.Label) {
			read = append(read, r.Paths...)
		}
	}
	return p.Before.Admitted && slices.ContainsFunc(p.Before.changedPaths(p.After), func(path string) bool {
		return p.Before.placeOf(path, p.After).Area == AreaSSHD && !slices.Contains(read, path) && !strings.HasPrefix(path, "/etc/systemd/")
	})
}

// StartTrial returns a connection to a trial sshd, which sees the same two addresses as this process's login had.
func StartTrial(ctx context.Context) (io.ReadWriteCloser, error) {
	client, server := ownConnection()
	if !client.IsValid() {
		return nil, errors.New("the addresses of this login are not known")
	}
	near, far, err := host.ConnectionBetween(client.Addr(), server)
	if err != nil {
		return nil, err
	}
	go serveTrial(ctx, far)
	return near, nil
}

// serveTrial has an sshd serve one connection. If that fails, so does the login.
func serveTrial(ctx context.Context, conn *net.TCPConn) {
	defer func() { _ = conn.Close() }()
	socket, err := conn.File()
	if err != nil {
		return
	}
	defer socket.Close()
	h := host.NewReader()
	defer h.Close()
	args, _ := states.SSHDArguments(h)
	argv := append([]string{h.Which("sshd"), "-i"}, args...)
	// Within our own session, PAM could not give it another audit id or SELinux context.
	hasSystemd, _ := systemd.Running(h)
	if _, err := os.Stat("/run/dbus/system_bus_socket"); err == nil && hasSystemd {
		argv = append([]string{"systemd-run", "--quiet", "--collect", "--pipe", "--description", "Try sshd's new files with one login", "--"}, argv...)
	}
	sshd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	sshd.Stdin = socket
	sshd.Stdout = socket
	_ = sshd.Run()
}

// OpenNewPorts has trial sshds serve the ports that sshd's files name and on which nothing listens yet, until ctx ends.
// Only so can a login show whether the firewall lets it through to them.
func OpenNewPorts(ctx context.Context) {
	h := host.NewReader()
	defer h.Close()
	l, err := ownLogin(ctx, h, Credentials{})
	if err != nil || os.Geteuid() != 0 || !l.Server.IsValid() {
		return
	}
	settings, _ := readSSHD(ctx, h, l) // the proof says what is wrong with its files
	future := readListens(ctx, h, settings)
	running, _ := h.ListeningPorts(func(p host.Process) bool { return p.Name == "sshd" || p.PID == 1 })
	if future.serve(l.Server) || !slices.Contains(running, int(l.Server.Port())) {
		return // nothing is to move, or it has
	}
	for _, port := range future.portsAt(l.Server.Addr()) {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(l.Server.Addr(), port)))
		if err != nil {
			continue
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
				go serveTrial(ctx, conn)
			}
		}()
	}
}
