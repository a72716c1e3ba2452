// Package pkgmgr drives the system's package manager. It turns what is wanted of a package into
// steps, and carries out many steps as one transaction. Each manager is a small backend.
package pkgmgr

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
)

// watchedFiles holds globs of the files that change with the database, with the indexes, and with
// the list of repositories.
type watchedFiles struct{ database, indexes, sources []string }

// backend is one package manager.
type backend interface {
	watched() watchedFiles
	// installed reads the package database.
	installed(ctx context.Context) (*database, error)
	// offers looks names up in the indexes on disk, without fetching anything.
	offers(ctx context.Context, names []string, scope Scope) (map[string]offer, error)
	inspect(ctx context.Context, file string) (packageFile, error)
	// files lists what an installed package holds, a path on each line.
	files(ctx context.Context, name string) (string, error)
	// compare orders two versions, as cmp.Compare does numbers.
	compare(a, b string) int
	// simulate says what commit would do, and changes nothing.
	simulate(ctx context.Context, steps []Step, db *database) (effects, error)

	// await returns once no other process holds the manager's locks.
	await(ctx context.Context) error
	holder() (path string, pid int)
	// refresh fetches the indexes.
	refresh(ctx context.Context) error
	// resume completes what an interrupted transaction left unfinished.
	resume(ctx context.Context) error
	// commit installs and removes. A failure that new indexes may cure is errStaleIndexes.
	commit(ctx context.Context, steps []Step, db *database) error
	// upgrade upgrades the whole machine, or says what that would do.
	upgrade(ctx context.Context, u upgrading, db *database) (effects, error)
	// hold keeps a package at its version, or releases it.
	hold(ctx context.Context, w *host.Writer, name string, on bool) error
}

// Manager is the run's view of one package manager. What it has read is kept until the files
// behind it change.
type Manager struct {
	backend
	host *host.Reader

	mu sync.Mutex
	// db, offered and simulated hold for as long as the stamps match.
	dbStamp, indexStamp string
	db                  *database
	offered             map[offerKey]offer
	simulated           map[string]simulation
	// pending is what outstanding has returned.
	pending   *[]Step
	inspected map[string]packageFile
	// refreshedFor is the stamp of the repositories when this run refreshed the indexes.
	refreshedFor *string
	refreshErr   error
}

// For returns the run's manager of the given name, or the distribution's own for "".
func For(h *host.Reader, name string) (*Manager, error) {
	if name == "" {
		detected := host.Shared(h, "", func() *detection { return detect(h) })
		if detected.err != nil {
			return nil, detected.err
		}
		name = detected.name
	}
	return host.Shared(h, name, func() *Manager { return newManager(h, newBackend(h, name)) }), nil
}

func newManager(h *host.Reader, b backend) *Manager {
	return &Manager{host: h, backend: b, inspected: map[string]packageFile{}}
}

func newBackend(h *host.Reader, name string) backend {
	switch name {
	case "apt":
		return &apt{host: h, lockFinder: aptLock}
	case "dnf", "dnf5", "yum":
		if name == "dnf" && !h.Has(name) && h.Has("dnf5") {
			name = "dnf5"
		}
		return &dnf{host: h, lockFinder: dnfLock, program: name}
	case "zypper":
		return &zypper{host: h, lockFinder: zypperLock}
	case "pacman":
		return &pacman{host: h, lockFinder: pacmanLock}
	}
	return nil
}

// detection is which manager the machine has, or why that is not known.
type detection struct {
	name string
	err  error
}

func detect(h *host.Reader) *detection {
	system, err := h.OS()
	programs := programsOf(system.Family)
	for _, program := range programs {
		if h.Has(program) {
			return &detection{name: strings.TrimSuffix(program, "-get"), err: err}
		}
	}
	return &detection{err: fmt.Errorf("found none of %s on this machine", strings.Join(programs, ", "))}
}

// programsOf returns the package managers that a family of distributions may have, best first.
func programsOf(family string) []string {
	switch family {
	case "debian":
		return []string{"apt-get"}
	case "redhat":
		return []string{"dnf", "dnf5", "yum"}
	case "suse":
		return []string{"zypper"}
	case "arch":
		return []string{"pacman"}
	}
	return []string{"apt-get", "dnf", "dnf5", "yum", "zypper", "pacman"}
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

// noneExist reports whether no file matches the globs.
func noneExist(globs []string) bool {
	sum, _ := stamp(globs)
	return sum == ""
}
