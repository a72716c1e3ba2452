package systemd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"trueup/internal/host"
)

// Unit is what systemd says of a unit.
type Unit struct {
	// Name is its real name, and Names has its aliases too.
	Name  string
	Names []string
	// ActiveState, SubState and FileState are systemd's own words. FileState is empty without a file.
	ActiveState, SubState, FileState string
	CanReload                        bool
	// Invocation changes with every start.
	Invocation string
	// Began is when its latest start began, and ActiveSince when that ended, as uptimes.
	Began, ActiveSince time.Duration
	// Requires lists the units whose stop or restart is passed on to this one.
	Requires []string
	// Serves is the one service that a socket starts, if it has one.
	Serves string

	loadState       string
	files           []string // the unit file, then the drop-ins
	wantedBy        []string
	needsReload     bool
	beganAt         time.Time
	conditionFailed bool
}

// Exists reports whether systemd knows the unit, or would after a reload.
func (u Unit) Exists() bool { return u.loadState != "not-found" || u.FileState != "" }

// Active reports whether the unit is up.
func (u Unit) Active() bool {
	return u.ActiveState == "active" || u.ActiveState == "reloading" || u.ActiveState == "refreshing"
}

// Down reports whether the unit is neither up nor on its way up or down.
func (u Unit) Down() bool { return u.ActiveState == "inactive" || u.ActiveState == "failed" }

// Masked reports whether the unit is masked, for good or until a reboot.
func (u Unit) Masked() bool { return strings.HasPrefix(u.FileState, "masked") }

// properties returns those of one of a unit's interfaces, such as "Unit" or "Service".
func (c *Client) properties(ctx context.Context, unit, kind string) (map[string]dbus.Variant, error) {
	object := dbus.ObjectPath(managerPath + "/unit/" + sd.PathBusEscape(unit))
	return call[map[string]dbus.Variant](ctx, c, object, "org.freedesktop.DBus.Properties.GetAll", busName+"."+kind)
}

func property[T any](properties map[string]dbus.Variant, name string) T {
	value, _ := properties[name].Value().(T)
	return value
}

// Unit looks a unit up by any of its names.
func (c *Client) Unit(ctx context.Context, name string) (Unit, error) {
	if c.host.IsImage() {
		return c.offlineUnit(ctx, name)
	}
	if !c.host.Untouched() {
		return c.ask(ctx, name)
	}
	last := host.Shared(c.host, name, func() *lookup { return &lookup{} })
	last.mu.Lock()
	defer last.mu.Unlock()
	var err error
	if !last.Active() || time.Since(last.at) > lookupLife {
		last.at = time.Now()
		last.Unit, err = c.ask(ctx, name)
	}
	return last.Unit, err
}

// lookupLife is how long a run that has changed nothing takes a unit that was up to be as it was. Each
// lookup keeps systemd busy for milliseconds, and a service's turn has several.
const lookupLife = 100 * time.Millisecond

type lookup struct {
	Unit
	mu sync.Mutex
	at time.Time
}

func (c *Client) ask(ctx context.Context, name string) (Unit, error) {
	u, err := c.loaded(ctx, name)
	// The unit's own FileState is a cached answer, which links made behind systemd's back outdate.
	if err != nil || (u.FileState == "enabled" && u.stillEnabled()) {
		return u, err
	}
	u.FileState, err = call[string](ctx, c, managerPath, busName+".Manager.GetUnitFileState", u.Name)
	if err != nil && !isError(err, "FileNotFound", "NoSuchUnit") {
		return Unit{}, fmt.Errorf("ask systemd whether %s is enabled: %w", name, err)
	}
	return u, nil
}

// loaded returns a unit as systemd has it in memory.
func (c *Client) loaded(ctx context.Context, name string) (Unit, error) {
	p, err := c.properties(ctx, name, "Unit")
	if errors.Is(err, errNotRunning) {
		return Unit{}, err
	}
	if err != nil {
		return Unit{}, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	micros := func(name string) int64 { return int64(property[uint64](p, name)) }
	var serves string
	if triggers := property[[]string](p, "Triggers"); len(triggers) == 1 && strings.HasSuffix(name, ".socket") {
		// A socket that accepts connections itself lists an instance for each.
		if socket, err := c.properties(ctx, name, "Socket"); err != nil {
			return Unit{}, fmt.Errorf("ask systemd about %s: %w", name, err)
		} else if !property[bool](socket, "Accept") {
			serves = triggers[0]
		}
	}
	return Unit{
		Serves: serves,
		Name:   property[string](p, "Id"), Names: property[[]string](p, "Names"),
		ActiveState: property[string](p, "ActiveState"), SubState: property[string](p, "SubState"),
		FileState:   property[string](p, "UnitFileState"),
		CanReload:   property[bool](p, "CanReload"),
		Invocation:  hex.EncodeToString(property[[]byte](p, "InvocationID")),
		Began:       time.Duration(micros("InactiveExitTimestampMonotonic")) * time.Microsecond,
		ActiveSince: time.Duration(micros("ActiveEnterTimestampMonotonic")) * time.Microsecond,
		Requires:    slices.Concat(property[[]string](p, "Requires"), property[[]string](p, "BindsTo"), property[[]string](p, "PartOf")),

		loadState:       property[string](p, "LoadState"),
		files:           append([]string{property[string](p, "FragmentPath")}, property[[]string](p, "DropInPaths")...),
		wantedBy:        property[[]string](p, "WantedBy"),
		needsReload:     property[bool](p, "NeedDaemonReload"),
		beganAt:         time.UnixMicro(micros("InactiveExitTimestamp")),
		conditionFailed: micros("ConditionTimestamp") != 0 && !property[bool](p, "ConditionResult"),
	}, nil
}

// stillEnabled spares systemd a search of all its directories, where a link and a file are plain to see.
func (u Unit) stillEnabled() bool {
	for _, dir := range unitDirs {
		if info, err := os.Stat(filepath.Join(dir, u.Name)); err == nil {
			return info.Size() > 0 && slices.ContainsFunc(u.wantedBy, func(other string) bool {
				linked, err := os.Stat("/etc/systemd/system/" + other + ".wants/" + u.Name)
				return err == nil && os.SameFile(info, linked)
			})
		}
	}
	return false
}

func isError(err error, names ...string) bool {
	busErr, ok := errors.AsType[dbus.Error](err)
	return ok && slices.Contains(names, strings.TrimPrefix(filepath.Ext(busErr.Name), "."))
}

// Redefined reports whether any of the unit's files was written after it started.
func (u Unit) Redefined(h *host.Reader) bool {
	return slices.ContainsFunc(u.files, func(path string) bool {
		// What a generator makes is made anew at every reload.
		if path == "" || strings.HasPrefix(path, "/run/systemd/generator") {
			return false
		}
		info, err := h.Stat(path)
		return err != nil || info.Changed > u.beganAt.UnixNano()
	})
}

// Explain says why a unit that should be up is not, with the end of its journal.
func (c *Client) Explain(ctx context.Context, u Unit, since time.Time) string {
	why := fmt.Sprintf("it is %s (%s)", u.ActiveState, u.SubState)
	var details map[string]dbus.Variant
	if strings.HasSuffix(u.Name, ".service") {
		details, _ = c.properties(ctx, u.Name, "Service") // the state alone will do
	}
	switch result := property[string](details, "Result"); {
	case u.conditionFailed:
		why = "one of its Condition settings is not met"
	case u.Active():
		why = "it died and systemd started it again"
	case u.ActiveState == "inactive" && property[string](details, "Type") == "oneshot":
		why = `it is a oneshot without RemainAfterExit=yes, so it never stays running; to run it at boot, declare it "stopped" and enabled`
	case result == "exit-code" && property[int32](details, "ExecMainStatus") != 0:
		why += fmt.Sprintf(", after exit code %d", property[int32](details, "ExecMainStatus"))
	case result != "" && result != "success":
		why += ", after " + result
	}
	return why + c.Journal(ctx, u.Name, since)
}
