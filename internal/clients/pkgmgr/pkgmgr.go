// Package pkgmgr drives the system's package manager. It turns what is wanted of a package into
// steps, and carries out many steps as one transaction. Each manager is a small backend.
package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/event"
	"trueup/internal/host"
)

// maxIndexAge is how old the indexes may be when something is to be installed.
const maxIndexAge = 24 * time.Hour

// State is how far a package is installed.
type State int

// The states.
const (
	NotInstalled State = iota
	// ConfigOnly is a removed package whose configuration remains.
	ConfigOnly
	// Unfinished is unpacked but not configured, and Damaged not even wholly unpacked.
	Unfinished
	Damaged
	Installed
)

// Package is an entry of the package database.
type Package struct {
	Version string
	State   State
	Held    bool
}

// database is what is installed.
type database struct {
	packages map[string]Package
	// providers lists the installed packages that provide a name other than their own.
	providers map[string][]string
	// interrupted means that the manager died in mid-transaction, and the rest may be out of date.
	interrupted bool
}

func (db *database) markHeld(names []string) {
	for _, name := range names {
		p := db.packages[name]
		p.Held = true
		db.packages[name] = p
	}
}

// broken reports whether a transaction, of anyone's, was left unfinished.
func (db *database) broken() bool {
	for _, p := range db.packages {
		if p.unfinished() {
			return true
		}
	}
	return db.interrupted
}

// offer is what the indexes have under a name.
type offer struct {
	candidate string // the version that the manager would choose
	versions  []string
	providers []string // of a virtual package
}

func (o offer) with(version string, compare func(a, b string) int) offer {
	o.versions = append(o.versions, version)
	if o.candidate == "" || compare(version, o.candidate) > 0 {
		o.candidate = version
	}
	return o
}

// effects is what a transaction would do, dependencies included.
type effects struct{ installs, removes []string }

// backend is one package manager.
type backend interface {
	// watched returns globs of the files that change with the database, with the indexes, and with
	// the list of repositories.
	watched() (database, indexes, sources []string)
	installed(ctx context.Context) (*database, error)
	offers(ctx context.Context, names []string) (map[string]offer, error)
	inspect(ctx context.Context, file string) (name, version string, err error)
	compare(a, b string) int
	simulate(ctx context.Context, steps []Step, db *database) (effects, error)

	// await returns once no other process holds the manager's locks.
	await(ctx context.Context) error
	refresh(ctx context.Context) error
	// resume completes what an interrupted transaction left unfinished.
	resume(ctx context.Context) error
	// commit installs and removes. A failure that new indexes may cure is errStaleIndexes.
	commit(ctx context.Context, steps []Step, db *database) error
	hold(ctx context.Context, w *host.Writer, name string, on bool) error
}

var errStaleIndexes = errors.New("a download failed")

// Manager is the run's view of one package manager. What it has read is kept until the files
// behind it change.
type Manager struct {
	backend
	host *host.Reader

	mu sync.Mutex
	// db, offered and simulated hold for as long as the stamps match.
	dbStamp, indexStamp string
	db                  *database
	offered             map[string]offer
	simulated           map[string]simulation
	inspected           map[string][2]string
	// refreshedFor is the stamp of the repositories when this run refreshed the indexes.
	refreshedFor *string
	refreshErr   error
}

// For returns the run's manager of the given name, or the distribution's own for "".
func For(h *host.Reader, name string) (*Manager, error) {
	if name == "" {
		detected := host.Shared(h, "", func() *detection { return detect(h) })
		name = detected.name
		if detected.err != nil {
			return nil, detected.err
		}
	}
	return host.Shared(h, name, func() *Manager {
		backends := map[string]backend{
			"apt": &apt{host: h}, "dnf": &dnf{h, "dnf"}, "yum": &dnf{h, "yum"}, "zypper": &zypper{h}, "pacman": &pacman{h},
		}
		return &Manager{host: h, backend: backends[name], inspected: map[string][2]string{}}
	}), nil
}

type detection struct {
	name string
	err  error
}

func detect(h *host.Reader) *detection {
	system, err := h.OS()
	programs := map[string][]string{"debian": {"apt-get"}, "redhat": {"dnf", "yum"}, "suse": {"zypper"}, "arch": {"pacman"}}[system.Family]
	if programs == nil {
		programs = []string{"apt-get", "dnf", "yum", "zypper", "pacman"}
	}
	if i := slices.IndexFunc(programs, h.Has); i >= 0 {
		return &detection{strings.TrimSuffix(programs[i], "-get"), err}
	}
	return &detection{err: fmt.Errorf("found none of %s on this machine", strings.Join(programs, ", "))}
}

// stamp sums up the files that match the globs, and returns when the newest was written. That is
// its ctime, since a downloaded index has the server's mtime.
func stamp(globs []string) (sum string, newest time.Time) {
	var text strings.Builder
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob) // the patterns are ours
		for _, path := range paths {
			var st unix.Stat_t
			if unix.Stat(path, &st) != nil {
				continue
			}
			fmt.Fprintln(&text, path, st.Size, st.Ino, st.Ctim.Nano())
			if written := time.Unix(st.Ctim.Unix()); written.After(newest) {
				newest = written
			}
		}
	}
	return text.String(), newest
}

func isEmpty(globs []string) bool {
	sum, _ := stamp(globs)
	return sum == ""
}

// database returns what is installed, reading it again only if it has changed.
func (m *Manager) database(ctx context.Context) (*database, error) {
	files, _, _ := m.watched()
	if now, _ := stamp(files); m.db == nil || now != m.dbStamp {
		db, err := m.installed(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the package database: %w", err)
		}
		m.db = db
		m.dbStamp = now
		m.forgetIndexes()
	}
	return m.db, nil
}

func (m *Manager) forgetIndexes() {
	m.offered = map[string]offer{}
	m.simulated = map[string]simulation{}
}

// offer looks a name up in the indexes. Since that costs a process, every declared name is looked
// up along with it.
func (m *Manager) offer(ctx context.Context, name string, declared Declared) (offer, error) {
	_, indexes, sources := m.watched()
	if now, _ := stamp(slices.Concat(indexes, sources)); now != m.indexStamp {
		m.indexStamp = now
		m.forgetIndexes()
	}
	if found, ok := m.offered[name]; ok {
		return found, nil
	}
	names := slices.AppendSeq([]string{name}, maps.Keys(declared.Present))
	names = slices.DeleteFunc(names, func(n string) bool { return CheckName(n) != nil })
	slices.Sort(names)
	found, err := m.offers(ctx, slices.Compact(names))
	if err != nil {
		return offer{}, fmt.Errorf("look %s up in the package indexes: %w", name, err)
	}
	for _, n := range names {
		m.offered[n] = found[n]
	}
	return found[name], nil
}

// fresh reports whether this run has refreshed the indexes since the repositories last changed.
func (m *Manager) fresh() bool {
	_, _, sources := m.watched()
	now, _ := stamp(sources)
	return m.refreshedFor != nil && *m.refreshedFor == now
}

// outdated reports whether the indexes are missing, old, or older than the list of repositories.
func (m *Manager) outdated() bool {
	_, indexes, sources := m.watched()
	_, refreshed := stamp(indexes)
	_, edited := stamp(sources)
	return !refreshed.After(edited) || time.Since(refreshed) > maxIndexAge
}

// refreshOnce refreshes the indexes unless they are fresh, and returns how that went.
func (m *Manager) refreshOnce(ctx context.Context) error {
	if m.fresh() && m.refreshErr == nil {
		return nil
	}
	event.Note(ctx, "refreshing the package indexes")
	_, _, sources := m.watched()
	now, _ := stamp(sources)
	err := m.refresh(ctx)
	m.forgetIndexes()
	if errors.Is(err, host.ErrStopped) || ctx.Err() != nil {
		return err
	}
	m.refreshedFor = &now
	m.refreshErr = nil
	if err != nil {
		m.refreshErr = fmt.Errorf("refresh the package indexes: %w", err)
	}
	return m.refreshErr
}

// Version returns the installed version of a package, or of what provides it. It is "" for none.
func (m *Manager) Version(ctx context.Context, want Want) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return "", err
	}
	name := want.Name
	if want.File != "" && !want.Remove {
		name, _, err = m.identify(ctx, want.File)
		if err != nil {
			return "", err
		}
	}
	if db.packages[name].State < Unfinished && db.providers[name] != nil && !want.Remove {
		name = db.providers[name][0]
	}
	if db.packages[name].State < Unfinished {
		return "", nil
	}
	return db.packages[name].Version, nil
}

// identify reads the name and version in a package file.
func (m *Manager) identify(ctx context.Context, file string) (name, version string, err error) {
	info, err := os.Stat(file)
	if err != nil {
		return "", "", err
	}
	key := fmt.Sprint(file, info.Size(), info.ModTime().UnixNano())
	if _, ok := m.inspected[key]; !ok {
		name, version, err = m.inspect(ctx, file)
		if err != nil {
			return "", "", fmt.Errorf("read the package %s: %w", file, err)
		}
		m.inspected[key] = [2]string{name, version}
	}
	return m.inspected[key][0], m.inspected[key][1], nil
}
