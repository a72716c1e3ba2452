package states

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// socketsOf returns the sockets that start a service, except those that another block declares.
func (s *service) socketsOf(ctx context.Context, h *host.Reader, u systemd.Unit) ([]systemd.Unit, error) {
	names := slices.Clone(u.Sockets)
	// One that accepts connections itself starts instances of a template, and so does not name this unit.
	if own := strings.TrimSuffix(u.Name, ".service") + ".socket"; s.Ensure != running && own != u.Name+".socket" && systemd.FileOf(h, own) != "" {
		names = append(names, own)
	}
	var sockets []systemd.Unit
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if s.isDeclaredDown(name) || (s.isDeclaredUp(name) && s.Ensure != running) {
			continue
		}
		socket, err := systemd.For(h).Unit(ctx, name)
		if err != nil {
			return nil, err
		}
		if socket.Serves == "" || slices.Contains(u.Names, socket.Serves) {
			sockets = append(sockets, socket)
		}
	}
	return sockets, nil
}

// closeSockets returns the changes without which a client would start a stopped service again.
func (s *service) closeSockets(ctx context.Context, h *host.Reader, u systemd.Unit) (changes []resource.Change, _ error) {
	sockets, err := s.socketsOf(ctx, h, u)
	for _, socket := range sockets {
		var verbs []systemd.Verb
		staysDown := s.Ensure == masked || (s.Enabled != nil && !*s.Enabled)
		if staysDown && strings.HasPrefix(socket.FileState, "enabled") {
			verbs = append(verbs, systemd.Disable)
		}
		if !socket.Down() {
			verbs = append(verbs, systemd.Stop)
		}
		for _, verb := range verbs {
			change := s.jobChange(systemd.Job{Verb: verb, Unit: socket.Name}, true)
			change.Summary += " " + socket.Name
			changes = append(changes, change)
		}
	}
	return changes, err
}

// socketsToReopen returns the listening sockets that a refresh of the service must reach. Any other
// stays open, since clients and containers may hold on to it.
func (s *service) socketsToReopen(ctx context.Context, h *host.Reader, u systemd.Unit, causes []resource.Cause) ([]systemd.Unit, error) {
	if s.Ensure != running || len(causes) == 0 || len(u.Sockets) == 0 {
		return nil, nil
	}
	sockets, err := s.socketsOf(ctx, h, u)
	return slices.DeleteFunc(sockets, func(socket systemd.Unit) bool {
		changesIt := func(c resource.Cause) bool {
			isOwed := c.Done == nil || !c.Done.Before(socket.Began)
			return isOwed && (socket.FollowsConfig(h) || slices.ContainsFunc(c.Paths, func(path string) bool {
				unit, _, _ := systemd.UnitOf(path)
				return unit == socket.Name
			}))
		}
		isOpen := socket.Active() || (socket.ActiveState == "failed" && socket.FileState == "enabled")
		return !isOpen || !slices.ContainsFunc(causes, changesIt)
	}), err
}

// reopen returns the change that restarts a socket, and its service around that.
func (s *service) reopen(socket, u systemd.Unit) resource.Change {
	change := s.jobChange(systemd.Job{Verb: systemd.Restart, Unit: socket.Name, Serves: u.Name, Regenerate: true}, true)
	change.Summary = "restart " + socket.Name + ", and " + u.Name + " with it"
	if s.Restart == "manual" {
		change.Consent = resource.AllowRestart
	}
	return change
}

// checkSSHPorts refuses a port that sshd is told to listen on, while a socket that knows nothing of it listens in its place.
func (s *service) checkSSHPorts(ctx context.Context, h *host.Reader, u systemd.Unit) error {
	if !isSSHUnit(s.unit()) || len(u.Sockets) == 0 || !h.Has("sshd") {
		return nil
	}
	sockets, err := s.socketsOf(ctx, h, u)
	if err != nil || len(sockets) == 0 || !sockets[0].Active() || sockets[0].FollowsConfig(h) {
		return err
	}
	out, err := h.Run(ctx, host.Tool(h.Which("sshd"), "-T"))
	for line := range strings.Lines(out.Stdout) {
		port, isPort := strings.CutPrefix(strings.TrimSpace(line), "port ")
		hasIt := func(address string) bool { return strings.HasSuffix(address, ":"+port) }
		if isPort && port != "22" && !slices.ContainsFunc(sockets[0].Listens, hasIt) {
			return fmt.Errorf("%s listens in sshd's place, and not on port %s; give it that ListenStream, or declare it stopped and disabled", sockets[0].Name, port)
		}
	}
	return err
}
