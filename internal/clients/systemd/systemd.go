// Package systemd drives the service manager: over its D-Bus API on a running machine, and through
// systemctl in an image. It also knows systemd's names, quoting and environment files.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"trueup/internal/host"
)

const (
	busName       = "org.freedesktop.systemd1"
	managerPath   = "/org/freedesktop/systemd1"
	privateSocket = "unix:path=/run/systemd/private"
	// connectPatience covers a re-execution of systemd, which an upgrade of it causes.
	connectPatience = 10 * time.Second
	greetPatience   = time.Second
)

var errNotRunning = errors.New("systemd is not running on this machine")

// Client is the run's connections to systemd, each made on first use.
type Client struct {
	host *host.Reader

	mu sync.Mutex
	// bus is all that a run needs until it changes something.
	bus *dbus.Conn
	// control shares bus, and adds a second connection on which it follows jobs.
	control *sd.Conn
}

// For returns the run's client.
func For(h *host.Reader) *Client {
	return host.Shared(h, "", func() *Client { return &Client{host: h} })
}

// Running reports whether systemd is this machine's init.
func Running(h *host.Reader) (bool, error) {
	if h.IsImage() { // the builder's systemd is not the image's
		return false, nil
	}
	return h.Exists("/run/systemd/system")
}

// Close ends the connections.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bus != nil {
		_ = c.bus.Close() // nothing is in flight
	}
	if c.control != nil {
		c.control.Close()
	}
	c.bus = nil
	c.control = nil
	return nil
}

// connect returns the connection that changes things.
func (c *Client) connect(ctx context.Context) (*sd.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.control != nil {
		if c.control.Connected() {
			return c.control, nil
		}
		c.control.Close()
	}
	err := c.keepTrying(ctx, func() (err error) {
		// The library asks for two connections. The first can be the one that we already have.
		first := true
		c.control, err = sd.NewConnection(func() (*dbus.Conn, error) {
			if !first {
				return dial()
			}
			first = false
			err := c.dialIfNeeded()
			return c.bus, err
		})
		return err
	})
	return c.control, err
}

func (c *Client) hasBus() bool { return c.bus != nil && c.bus.Connected() }

// dialIfNeeded makes c.bus usable. The caller holds c.mu.
func (c *Client) dialIfNeeded() error {
	if c.hasBus() {
		return nil
	}
	var err error
	c.bus, err = dial()
	return err
}

// connectBus returns the connection that only asks.
func (c *Client) connectBus(ctx context.Context) (*dbus.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasBus() {
		return c.bus, nil
	}
	err := c.keepTrying(ctx, c.dialIfNeeded)
	return c.bus, err
}

// call asks one of systemd's objects a question that has one answer.
func call[Answer any](ctx context.Context, c *Client, object dbus.ObjectPath, method, argument string) (answer Answer, err error) {
	bus, err := c.connectBus(ctx)
	if err != nil {
		return answer, err
	}
	reply := bus.Object(busName, object).CallWithContext(ctx, method, 0, argument)
	if reply.Err != nil {
		return answer, reply.Err
	}
	// The library's Store would copy all of it, by reflection.
	if len(reply.Body) == 1 {
		if answer, ok := reply.Body[0].(Answer); ok {
			return answer, nil
		}
	}
	return answer, fmt.Errorf("the answer to %s has the wrong type", method)
}

// keepTrying calls connect until it succeeds or connectPatience is over. Only root waits.
func (c *Client) keepTrying(ctx context.Context, connect func() error) error {
	if running, err := Running(c.host); err != nil || !running {
		return errors.Join(err, errNotRunning)
	}
	deadline := time.Now().Add(connectPatience)
	for {
		err := connect()
		if err == nil {
			return nil
		}
		if os.Geteuid() != 0 || time.Now().After(deadline) || host.Sleep(ctx, 50*time.Millisecond) != nil {
			return fmt.Errorf("connect to systemd: %w", err)
		}
	}
}

// dial uses systemd's own socket when it may. That needs no dbus-daemon, and outlives a restart of one.
func dial() (bus *dbus.Conn, err error) {
	direct := os.Geteuid() == 0
	if direct {
		bus, err = dbus.Dial(privateSocket)
	} else {
		bus, err = dbus.SystemBusPrivate()
	}
	if err != nil {
		return nil, err
	}
	if err := handshake(bus, direct); err != nil {
		_ = bus.Close()
		return nil, err
	}
	return bus, nil
}

func handshake(bus *dbus.Conn, direct bool) error {
	if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}
	if direct {
		return greet(bus.Object(busName, managerPath))
	}
	return bus.Hello()
}

// greet makes sure that systemd is reading. If the first message arrives together with the end of
// the handshake, systemd leaves it in its buffer until more comes, so this keeps more coming.
func greet(manager dbus.BusObject) (err error) {
	for patience := 5 * time.Millisecond; patience < greetPatience; patience *= 2 {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		err = manager.CallWithContext(ctx, "org.freedesktop.DBus.Peer.Ping", 0).Err
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return err
}

// Reload makes systemd read its unit files again. If it is not running, it will when it starts.
func (c *Client) Reload(ctx context.Context) error {
	if running, err := Running(c.host); err != nil || !running {
		return err
	}
	c.host.Touch()
	conn, err := c.connect(ctx)
	if err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	if err := conn.ReloadContext(ctx); err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	return nil
}
