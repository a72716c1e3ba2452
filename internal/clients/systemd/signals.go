package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"trueup/internal/host"
)

// maxReconnectPause is the longest wait between two tries to reach systemd.
const maxReconnectPause = time.Minute

// UnitKey is how Follow names a unit.
func UnitKey(name string) string { return sd.PathBusEscape(name) }

// Follow calls changed with the UnitKey of each unit that systemd signals a change of, or with "" if any
// may have changed, until ctx ends. It connects again when systemd has re-executed itself, and calls
// failed if that takes long. The error is that of the first connection, which it goes on trying too.
func Follow(ctx context.Context, changed func(key string), failed func(error)) error {
	bus, signals, err := subscribe(ctx)
	go func() {
		for ctx.Err() == nil {
			if bus != nil {
				relay(ctx, signals, changed)
				_ = bus.Close()
			}
			bus, signals = resubscribe(ctx, failed)
			changed("")
		}
	}()
	return err
}

func resubscribe(ctx context.Context, failed func(error)) (*dbus.Conn, chan *dbus.Signal) {
	began := time.Now()
	told := false
	for pause := 50 * time.Millisecond; host.Sleep(ctx, pause) == nil; pause = min(2*pause, maxReconnectPause) {
		bus, signals, err := subscribe(ctx)
		if err == nil {
			return bus, signals
		}
		if !told && time.Since(began) > connectPatience {
			told = true
			failed(err)
		}
	}
	return nil, nil
}

func subscribe(ctx context.Context) (*dbus.Conn, chan *dbus.Signal, error) {
	bus, err := dial()
	if err != nil {
		return nil, nil, fmt.Errorf("connect to systemd: %w", err)
	}
	signals := make(chan *dbus.Signal, 256)
	bus.Signal(signals)
	if os.Geteuid() != 0 { // systemd's own socket needs no rule
		err = bus.AddMatchSignalContext(ctx, dbus.WithMatchSender(busName))
	}
	if err == nil {
		err = bus.Object(busName, managerPath).CallWithContext(ctx, busName+".Manager.Subscribe", 0).Err
	}
	if err != nil {
		_ = bus.Close()
		return nil, nil, fmt.Errorf("subscribe to systemd's signals: %w", err)
	}
	return bus, signals, nil
}

// relay returns when the connection or ctx has ended.
func relay(ctx context.Context, signals <-chan *dbus.Signal, changed func(key string)) {
	for {
		select {
		case <-ctx.Done():
			return
		case signal, open := <-signals:
			if !open {
				return
			}
			if key, matters := unitOf(signal); matters {
				changed(key)
			}
		}
	}
}

// unitOf returns the key of the unit that a signal is about, or "" for all. UnitNew and UnitRemoved
// do not matter: a mere question about a unit causes them.
func unitOf(signal *dbus.Signal) (key string, matters bool) {
	switch signal.Name {
	case "org.freedesktop.DBus.Properties.PropertiesChanged":
		return path.Base(string(signal.Path)), len(signal.Body) > 0 && signal.Body[0] == busName+".Unit"
	case busName + ".Manager.JobRemoved":
		var (
			id           uint32
			job          dbus.ObjectPath
			unit, result string
		)
		err := dbus.Store(signal.Body, &id, &job, &unit, &result)
		return UnitKey(unit), err == nil
	case busName + ".Manager.UnitFilesChanged":
		return "", true
	case busName + ".Manager.Reloading":
		return "", len(signal.Body) > 0 && signal.Body[0] == false
	}
	return "", false
}

// IsUnsettled reports whether systemd is starting, stopping or restarting a unit, so that its state says nothing yet.
func (c *Client) IsUnsettled(ctx context.Context, name string) bool {
	u, err := c.loaded(ctx, name)
	return err == nil && (u.Busy || (u.ActiveState != "active" && !u.Down()))
}

// SystemState returns what systemctl is-system-running would print, or "" if systemd is not running.
func (c *Client) SystemState(ctx context.Context) (string, error) {
	bus, err := c.connectBus(ctx)
	if errors.Is(err, errNotRunning) {
		return "", nil
	}
	var state string
	if err == nil {
		err = bus.Object(busName, managerPath).CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, busName+".Manager", "SystemState").Store(&state)
	}
	return state, err
}

// OwnUnit returns the service whose main process is this one or its parent, or "". To have been started
// through sshd or cron does not count.
func (c *Client) OwnUnit(ctx context.Context) string {
	unit := unitOfCgroup()
	if unit == "" {
		return ""
	}
	service, _ := c.properties(ctx, unit, "Service") // without an answer, it has no main process
	if main := int(property[uint32](service, "MainPID")); main != os.Getpid() && main != os.Getppid() {
		return ""
	}
	return unit
}

func unitOfCgroup() string {
	groups, _ := os.ReadFile("/proc/self/cgroup") // without it there is no systemd
	for line := range strings.Lines(string(groups)) {
		_, group, _ := strings.Cut(strings.TrimSpace(line), ":")
		isSystemds := strings.HasPrefix(group, ":") || strings.HasPrefix(group, "name=systemd:")
		if isSystemds && strings.Contains(group, "/system.slice/") && strings.HasSuffix(group, ".service") {
			return path.Base(group)
		}
	}
	return ""
}
