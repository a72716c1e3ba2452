package systemd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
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
	// Listens has the addresses of such a socket.
	Listens []string
	// Sockets are those that start a service.
	Sockets []string

	// Busy means that systemd has a job for it.
	Busy bool

	// consistsOf lists the loaded units that are PartOf this one, and pullsIn those that its start starts.
	consistsOf, pullsIn []string
	reloadsWith         []string
	loadState           string
	file                string // the unit file that systemd has loaded
	source              string // what a generator has made that from
	dropIns             []string
	wantedBy            []string
	needsReload         bool
	beganAt             time.Time
	conditionFailed     bool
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

// property returns the zero T if systemd has no such property, or gives it another type.
func property[T any](properties map[string]dbus.Variant, name string) T {
	value, _ := properties[name].Value().(T)
	return value
}

// Unit looks a unit up by any of its names.
func (c *Client) Unit(ctx context.Context, name string) (Unit, error) {
	if c.host.IsImage() {
		return c.offlineUnit(ctx, name)
	}
	if !c.host.Untouched() || c.host.IsObserved() {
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

// lookupLife is how long the answer about an active unit is reused, while the run has changed
// nothing. Each lookup keeps systemd busy for milliseconds, and one service needs several.
const lookupLife = 100 * time.Millisecond

// lookup is the latest answer about a unit, and when it was asked for.
type lookup struct {
	Unit
	mu sync.Mutex
	at time.Time
}

// ask returns a unit as systemd has it in memory, but with the FileState that is on disk.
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
	if !u.Exists() {
		u.source = scriptFor(u.Name)
	}
	if (u.FileState == "generated" || u.FileState == "") && u.IsScript() {
		u.FileState = scriptState(u.source)
	}
	return u, nil
}

// loaded returns a unit as systemd has it in memory.
func (c *Client) loaded(ctx context.Context, name string) (Unit, error) {
	c.host.NoticeUnit(name)
	p, err := c.properties(ctx, name, "Unit")
	if errors.Is(err, errNotRunning) {
		return Unit{}, err
	}
	if err != nil {
		return Unit{}, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	u := unitFrom(p)
	c.host.NoticeUnit(u.Name)
	triggers := property[[]string](p, "Triggers")
	if len(triggers) != 1 || !strings.HasSuffix(name, ".socket") {
		return u, nil
	}
	socket, err := c.properties(ctx, name, "Socket")
	if err != nil {
		return Unit{}, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	// A socket that accepts connections itself lists an instance for each, and serves no one service.
	if !property[bool](socket, "Accept") {
		u.Serves = triggers[0]
	}
	for _, listen := range property[[][]any](socket, "Listen") { // its kind, and its address
		address, _ := listen[1].(string)
		u.Listens = append(u.Listens, address)
	}
	return u, nil
}

// unitFrom reads the properties of the Unit interface.
func unitFrom(p map[string]dbus.Variant) Unit {
	list := func(name string) []string { return property[[]string](p, name) }
	micros := func(name string) int64 { return int64(property[uint64](p, name)) }
	return Unit{
		Name:        property[string](p, "Id"),
		Names:       list("Names"),
		ActiveState: property[string](p, "ActiveState"),
		SubState:    property[string](p, "SubState"),
		FileState:   property[string](p, "UnitFileState"),
		CanReload:   property[bool](p, "CanReload"),
		Invocation:  hex.EncodeToString(property[[]byte](p, "InvocationID")),
		Began:       time.Duration(micros("InactiveExitTimestampMonotonic")) * time.Microsecond,
		ActiveSince: time.Duration(micros("ActiveEnterTimestampMonotonic")) * time.Microsecond,
		Requires:    slices.Concat(list("Requires"), list("BindsTo"), list("PartOf")),

		Sockets: slices.DeleteFunc(list("TriggeredBy"), func(name string) bool { return !strings.HasSuffix(name, ".socket") }),

		Busy: hasJob(p),

		consistsOf:      list("ConsistsOf"),
		pullsIn:         slices.Concat(list("Wants"), list("Requires"), list("BindsTo"), list("Upholds")),
		reloadsWith:     list("ReloadPropagatedFrom"),
		loadState:       property[string](p, "LoadState"),
		file:            property[string](p, "FragmentPath"),
		source:          property[string](p, "SourcePath"),
		dropIns:         list("DropInPaths"),
		wantedBy:        list("WantedBy"),
		needsReload:     property[bool](p, "NeedDaemonReload"),
		beganAt:         time.UnixMicro(micros("InactiveExitTimestamp")),
		conditionFailed: micros("ConditionTimestamp") != 0 && !property[bool](p, "ConditionResult"),
	}
}

// hasJob reads the Job property, which is a struct of the job's number and its path.
func hasJob(p map[string]dbus.Variant) bool {
	job := property[[]any](p, "Job")
	return len(job) > 0 && job[0] != uint32(0)
}

// stillEnabled reports whether a .wants link plainly leads to the unit's file. That spares systemd a
// search of all its directories.
func (u Unit) stillEnabled() bool {
	file := strongestFile(u.Name)
	if file == nil || file.Size() == 0 { // an empty file, or a link to /dev/null, is a mask
		return false
	}
	return slices.ContainsFunc(u.wantedBy, func(other string) bool {
		linked, err := os.Stat("/etc/systemd/system/" + other + ".wants/" + u.Name)
		return err == nil && os.SameFile(file, linked)
	})
}

// strongestFile returns the unit file of the given name that hides any others, or nil if there is none.
func strongestFile(name string) fs.FileInfo {
	for _, dir := range unitDirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return info
		}
	}
	return nil
}

// isGenerated reports whether a generator made the file. Those are made anew at every reload.
func isGenerated(path string) bool { return strings.HasPrefix(path, "/run/systemd/generator") }

// isError reports whether err is a D-Bus error whose name ends in one of the given names.
func isError(err error, names ...string) bool {
	busErr, ok := errors.AsType[dbus.Error](err)
	return ok && slices.Contains(names, strings.TrimPrefix(filepath.Ext(busErr.Name), "."))
}

// Redefined reports whether any of the unit's files was written after it started.
func (u Unit) Redefined(h *host.Reader) bool {
	files := append([]string{u.file}, u.dropIns...)
	return slices.ContainsFunc(files, func(path string) bool {
		if path == "" || isGenerated(path) {
			return false
		}
		info, err := h.Stat(path)
		return err != nil || info.Changed > u.beganAt.UnixNano()
	})
}

// Explain says why a unit that should be up is not, with the end of its journal.
func (c *Client) Explain(ctx context.Context, u Unit, since time.Time) string {
	var service map[string]dbus.Variant
	if strings.HasSuffix(u.Name, ".service") {
		service, _ = c.properties(ctx, u.Name, "Service") // the state alone will do
	}
	return u.whyNotUp(service) + c.Journal(ctx, u.Name, since)
}

// whyNotUp is given the properties of the Service interface, if the unit has them.
func (u Unit) whyNotUp(service map[string]dbus.Variant) string {
	state := fmt.Sprintf("it is %s (%s)", u.ActiveState, u.SubState)
	result := property[string](service, "Result")
	code := property[int32](service, "ExecMainStatus")
	switch {
	case u.conditionFailed:
		return "one of its Condition settings is not met"
	case u.Active():
		return "it died and systemd started it again"
	case u.ActiveState == "inactive" && property[string](service, "Type") == "oneshot":
		return `it is a oneshot without RemainAfterExit=yes, so it never stays running; to run it at boot, declare it "stopped" and enabled`
	case result == "exit-code" && code != 0:
		return fmt.Sprintf("%s, after exit code %d", state, code)
	case result != "" && result != "success":
		return state + ", after " + result
	}
	return state
}
