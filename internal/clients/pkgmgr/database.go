package pkgmgr

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
)

// State is how far a package is installed.
type State int

// The states.
const (
	NotInstalled State = iota
	// ConfigOnly is a removed package whose configuration remains.
	ConfigOnly
	// Unfinished is unpacked but not configured.
	Unfinished
	// Damaged is not even wholly unpacked.
	Damaged
	Installed
)

// Package is an entry of the package database.
type Package struct {
	Version string
	State   State
	Held    bool
}

// present reports whether the package's files are on the machine, even if only in part.
func (p Package) present() bool { return p.State > ConfigOnly }

func (p Package) unfinished() bool { return p.State == Unfinished || p.State == Damaged }

// database is what is installed.
type database struct {
	packages map[string]Package
	// providers lists the installed packages that provide a name other than their own.
	providers map[string][]string
	// aliases has the keys of packages that are no name which the manager would print.
	aliases map[string]bool
	// successors has, for a name, the installed package that both obsoletes and provides it.
	successors map[string]string
	// sideBySide has the packages of which several versions may be installed, and versions has all that are.
	sideBySide map[string]bool
	versions   map[string][]string
	// automatic has the packages that came as dependencies, once it has been asked for. pacman lists them in dependencies.
	automatic    map[string]bool
	dependencies []string
	// interrupted means that the manager died in mid-transaction, and the rest may be out of date.
	interrupted bool
}

func newDatabase() *database {
	return &database{
		packages: map[string]Package{}, providers: map[string][]string{},
		successors: map[string]string{}, sideBySide: map[string]bool{}, versions: map[string][]string{},
	}
}

// allowed returns the installed versions of a package that a pin allows, the newest first.
func (m *Manager) allowed(name string, pin Pin) []string {
	versions := slices.Clone(m.db.versions[name])
	if have := m.db.packages[name]; versions == nil && have.present() {
		versions = []string{have.Version}
	}
	slices.SortFunc(versions, func(a, b string) int { return m.compare(b, a) })
	return slices.DeleteFunc(versions, func(version string) bool { return !pin.allows(version, m.compare) })
}

func (db *database) markHeld(names []string) {
	for _, name := range names {
		p := db.packages[name]
		p.Held = true
		db.packages[name] = p
	}
}

// broken reports whether any transaction was left unfinished, whoever began it.
func (db *database) broken() bool {
	for _, p := range db.packages {
		if p.unfinished() {
			return true
		}
	}
	return db.interrupted
}

// database returns what is installed, reading it again only if it has changed.
func (m *Manager) database(ctx context.Context) (*database, error) {
	m.noticeDatabase()
	now, _ := stamp(m.watched().database)
	if m.db != nil && now == m.dbStamp {
		return m.db, nil
	}
	db, err := m.installed(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the package database: %w", err)
	}
	m.db = db
	m.dbStamp = now
	m.forgetIndexes()
	return db, nil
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
		file, err := m.identify(ctx, want.File)
		if err != nil {
			return "", err
		}
		name = file.name
	}
	if !db.packages[name].present() && db.providers[name] != nil && !want.Remove {
		name = db.providers[name][0]
	}
	if !db.packages[name].present() {
		return "", nil
	}
	if versions := m.allowed(name, want.Pin); len(versions) > 0 {
		return versions[0], nil
	}
	return db.packages[name].Version, nil
}

// Installed returns the version of every package that is installed, by name.
func (m *Manager) Installed(ctx context.Context) (map[string]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for name, p := range db.packages {
		if p.State == Installed && !db.aliases[name] {
			versions[name] = p.Version
		}
	}
	return versions, nil
}

// packageFile is the package that a file such as a .deb holds.
type packageFile struct{ name, version string }

// parsePackageFile reads the "name version" that each backend has its program print for a file.
func parsePackageFile(text string) packageFile {
	name, version, _ := strings.Cut(strings.TrimSpace(text), " ")
	return packageFile{name: name, version: version}
}

// identify reads the name and version in a package file, once for as long as the file is the same.
func (m *Manager) identify(ctx context.Context, path string) (packageFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return packageFile{}, err
	}
	key := fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())
	if file, ok := m.inspected[key]; ok {
		return file, nil
	}
	file, err := m.inspect(ctx, path)
	if err != nil {
		return packageFile{}, fmt.Errorf("read the package %s: %w", path, err)
	}
	m.inspected[key] = file
	return file, nil
}
