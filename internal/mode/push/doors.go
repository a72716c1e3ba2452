package push

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/input/inventory"
	"trueup/internal/ui/report"
)

// door is one way to log in to a host: an account and a port.
type door struct {
	host inventory.Host
	ssh  SSH
	// user and port are set where they are not those that the push began with.
	user, port string
	// isPinned means that ssh expects the host keys which the host has told us, in place of the known ones.
	isPinned bool
	// problem is why the last login has failed. isShut means that another would fail too.
	problem error
	isShut  bool
}

// String is empty for the way that the push began with.
func (d *door) String() string {
	var words []string
	if d.user != "" {
		words = append(words, "as "+d.user)
	}
	if d.port != "" {
		words = append(words, "on port "+d.port)
	}
	return strings.Join(words, " ")
}

// doors returns the ways to make a new login, the likeliest first. None shares a connection.
func (s *session) doors() []*door {
	own := *s.door
	own.problem = nil
	own.isShut = false
	own.ssh.Interactive = false
	own.ssh.Options = slices.Concat([]string{"ControlPath=none"}, own.ssh.Options)
	if s.demand == nil {
		return []*door{&own}
	}
	byPort := []*door{&own}
	for _, port := range s.demand.Ports {
		moved := own
		moved.port = strconv.Itoa(port)
		moved.host.Port = moved.port
		if port != s.demand.Port && moved.port != own.host.Port {
			s.pin(&moved) // no other port has a known key
			byPort = append(byPort, &moved)
		}
	}
	if s.demand.Port != 0 && !slices.Contains(s.demand.Ports, s.demand.Port) {
		byPort = append(byPort[1:], &own)
	}
	var all []*door
	for _, d := range byPort {
		all = append(all, d)
		for _, user := range s.demand.Users {
			other := *d
			other.user = user
			other.host.User = user
			other.ssh.NoSudo = false
			all = append(all, &other)
		}
	}
	return all
}

// pin has a door trust the keys that the host has told us over its first connection. It reports whether that is news.
func (s *session) pin(d *door) bool {
	if d.isPinned || s.demand == nil || s.demand.HostKeys == nil {
		return false
	}
	const alias = "trueup-login-check"
	file, err := os.CreateTemp("", alias)
	if err != nil {
		return false
	}
	s.temporary = append(s.temporary, file.Name())
	_, err = file.WriteString(alias + " " + strings.Join(s.demand.HostKeys, "\n"+alias+" ") + "\n")
	if errors.Join(err, file.Close()) != nil {
		return false
	}
	d.isPinned = true
	d.ssh.Options = slices.Concat([]string{
		"HostKeyAlias=" + alias, `UserKnownHostsFile="` + file.Name() + `"`, "GlobalKnownHostsFile=/dev/null", "StrictHostKeyChecking=yes", "CheckHostIP=no",
	}, d.ssh.Options)
	return true
}

// tryDoors tries those that are not shut until one is done, and returns that or nil. It passes over the
// other accounts on a port that does not answer.
func (s *session) tryDoors(doors []*door, try func(*door) (isDone bool, _ report.HostStatus, _ error)) *door {
	isSilent := map[string]bool{}
	for _, d := range doors {
		if d.isShut || isSilent[d.port] {
			continue
		}
		isDone, status, err := try(d)
		if err != nil && strings.HasPrefix(err.Error(), "its host key") && s.pin(d) {
			isDone, status, err = try(d)
		}
		if isDone {
			return d
		}
		d.problem = err
		d.isShut = status == report.HostFailed || mentions(err, "Permission denied", "Too many authentication failures", "its host key")
		isSilent[d.port] = !d.isShut && mentions(err, "no login within", "ssh: connect to")
	}
	return nil
}

func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// problemsOf says why each door has failed.
func problemsOf(doors []*door) error {
	var all []error
	for _, d := range doors {
		if d.problem != nil {
			all = append(all, fmt.Errorf("%s: %w", cmp.Or(d.String(), "as before"), d.problem))
		}
	}
	return errors.Join(all...)
}

// moveTo makes a door the session's own, and tells the user what the next push must know.
func (s *session) moveTo(d *door) {
	if way := d.String(); way != s.door.String() {
		s.warn("Logins now work "+way, "The way that this push came by does not, or will not once sshd has read its files. Tell the inventory, or ssh's configuration.")
	} else if d.isPinned && !s.door.isPinned {
		s.warn("The push has changed the host key", "ssh still knows the old one. Remove that with ssh-keygen -R, and expect one of these:\n"+
			strings.Join(s.demand.HostKeys, "\n"))
	}
	s.door = d
}
