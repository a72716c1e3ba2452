package push

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"

	"trueup/internal/mode/logincheck"
)

// relayTrial joins the connection to a trial sshd, on the target. After its reply, both directions carry that sshd's bytes.
func (a *agent) relayTrial(ctx context.Context, out io.Writer) {
	sshd, err := logincheck.StartTrial(ctx)
	var reply followUpReply
	if err != nil {
		reply.Error = err.Error()
	}
	a.out.say(message{FollowedUp: &reply})
	a.out.close(silence)
	if err == nil {
		relay(sshd, a.in, out)
	}
}

// relay copies both ways until either ends. The login then shows how it has gone.
func relay(end io.ReadWriteCloser, from io.Reader, to io.Writer) {
	go func() {
		_, _ = io.Copy(end, from)
		_ = end.Close()
	}()
	_, _ = io.Copy(to, end)
	_ = end.Close()
}

// errNoTrial means that the host cannot start a trial sshd, as in a container that may make no namespace.
var errNoTrial = errors.New("there is no trial sshd")

// openTrial logs in by a door, and returns one that leads through that login to a trial sshd, and how to close it.
func (s *session) openTrial(d *door) (_ *door, closeIt func(), _ error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	c, err := dial(d.host)
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	closeIt = func() {
		_ = listener.Close()
		c.close()
	}
	if err := s.askForTrial(c, d); err != nil {
		closeIt()
		return nil, nil, err
	}
	in := c.in
	out := c.stdin
	go func() {
		if conn, err := listener.Accept(); err == nil {
			relay(conn, in, out)
		}
	}()
	trial := *d
	trial.host.Port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	trial.ssh.Options = slices.Concat([]string{"HostName=127.0.0.1", "ProxyCommand=none", "AddressFamily=any"}, trial.ssh.Options)
	s.pin(&trial)
	return &trial, closeIt, nil
}

func (s *session) askForTrial(c *connection, d *door) error {
	if err := c.logIn(d.ssh); err != nil {
		return err
	}
	if _, err := c.startAgent(&s.binaries, s.transfers("trueup")); err != nil {
		return err
	}
	waiting := make(chan struct{})
	defer close(waiting)
	go c.in.watch(waiting, func() { c.end(errors.New("it has stopped answering")) })
	if err := json.NewEncoder(c.stdin).Encode(message{Trial: true}); err != nil {
		return err
	}
	m, err := c.in.next()
	if err == nil && (m.FollowedUp == nil || m.FollowedUp.Error != "") {
		return errNoTrial
	}
	return err
}
