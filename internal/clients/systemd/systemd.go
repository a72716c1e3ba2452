// Package systemd drives the service manager over its D-Bus API.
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
	privateSocket = "unix:path=/run/systemd/private"
	// connectPatience covers a re-execution of systemd, which an upgrade of it causes.
	connectPatience = 10 * time.Second
	greetPatience   = time.Second
)

// Client is the run's connection to systemd, made on first use.
type Client struct {
	host *host.Reader

	mu   sync.Mutex
	link *link
}

// link is one connection. The library leaves some methods out, which go to manager directly.
type link struct {
	*sd.Conn
	manager dbus.BusObject
}

// For returns the run's client.
func For(h *host.Reader) *Client {
	return host.Shared(h, "", func() *Client { return &Client{host: h} })
}

// Running reports whether systemd is this machine's init.
func Running(h *host.Reader) (bool, error) {
	if h.Baking { // a builder's is not the image's
		return false, nil
	}
	return h.Exists("/run/systemd/system")
}

// Close ends the connection.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		c.link.Close()
		c.link = nil
	}
	return nil
}

func (c *Client) connect(ctx context.Context) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		if c.link.Connected() {
			return c.link, nil
		}
		c.link.Close()
	}
	if running, err := Running(c.host); err != nil || !running {
		return nil, errors.Join(err, errors.New("systemd is not running on this machine"))
	}
	for deadline := time.Now().Add(connectPatience); ; {
		l := &link{}
		var err error
		if l.Conn, err = sd.NewConnection(l.dial); err == nil {
			c.link = l
			return l, nil
		}
		if os.Geteuid() != 0 || time.Now().After(deadline) || host.Sleep(ctx, 50*time.Millisecond) != nil {
			c.link = nil
			return nil, fmt.Errorf("connect to systemd: %w", err)
		}
	}
}

// dial uses systemd's own socket when it may. That needs no dbus-daemon, and outlives a restart of one.
func (l *link) dial() (bus *dbus.Conn, err error) {
	direct := os.Geteuid() == 0
	if direct {
		bus, err = dbus.Dial(privateSocket)
	} else {
		bus, err = dbus.SystemBusPrivate()
	}
	if err != nil {
		return nil, err
	}
	manager := bus.Object(busName, "/org/freedesktop/systemd1")
	err = bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))})
	if err == nil && direct {
		err = greet(manager)
	} else if err == nil {
		err = bus.Hello()
	}
	if err != nil {
		_ = bus.Close()
		return nil, err
	}
	if l.manager == nil {
		l.manager = manager
	}
	return bus, nil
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
	l, err := c.connect(ctx)
	if err == nil {
		err = l.ReloadContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	return nil
}
