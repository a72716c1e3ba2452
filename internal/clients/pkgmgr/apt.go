package pkgmgr

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"trueup/internal/host"
)

// apt is the backend for Debian and the distributions that derive from it.
type apt struct {
	lockFinder
	host *host.Reader
	arch string // the native one, known once the database is read
}

func (a *apt) watched() watchedFiles {
	return watchedFiles{
		database: []string{dpkgStatus, dpkgUpdates},
		indexes:  []string{"/var/lib/apt/lists/*_Packages*", "/var/lib/apt/lists/*Release"},
		sources: []string{
			"/etc/apt/sources.list", "/etc/apt/sources.list.d", "/etc/apt/sources.list.d/*", "/etc/apt/keyrings/*",
			"/etc/apt/preferences", "/etc/apt/preferences.d/*", AptAuthDir + "*",
		},
	}
}

// cacheIsCurrent reports whether apt's binary cache is newer than all that it is built from.
func (a *apt) cacheIsCurrent() bool {
	files := a.watched()
	inputs := slices.Concat(files.database, files.indexes, files.sources, []string{"/var/lib/apt/lists", "/etc/apt/apt.conf.d"})
	_, changed := stamp(inputs)
	cache, err := os.Stat("/var/cache/apt/pkgcache.bin")
	return err == nil && cache.ModTime().After(changed)
}

// query runs an apt program that only reads. Left to itself apt would bring its binary cache up to
// date on disk, so a cache that is out of date is built in memory instead.
func (a *apt) query(ctx context.Context, program string, args ...string) (string, error) {
	argv := []string{program, "-o", "APT::Cmd::Pattern-Only=true", "-o", "Dir::Log::Planner=", "-o", "Dir::Log::Solver="}
	if !a.cacheIsCurrent() {
		argv = append(argv, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=")
	}
	return a.host.Output(ctx, host.Tool(append(argv, args...)...))
}

func (a *apt) offers(ctx context.Context, names []string) (map[string]offer, error) {
	out, err := a.query(ctx, "apt-cache", append([]string{"policy"}, names...)...)
	if err != nil {
		return nil, err
	}
	found := parsePolicy(out)
	var virtual []string
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if found[name].versions == nil {
			virtual = append(virtual, name)
		}
	}
	if virtual != nil {
		out, err = a.query(ctx, "apt-cache", append([]string{"showpkg"}, virtual...)...)
		if err != nil {
			return nil, err
		}
		for name, providers := range parseProviders(out) {
			found[name] = offer{providers: providers}
		}
	}
	for _, name := range names { // apt leaves the native architecture out of its answers
		if bare, native := strings.CutSuffix(name, ":"+a.arch); native {
			found[name] = found[bare]
		}
	}
	return found, nil
}

// parsePolicy reads apt-cache policy: a heading for each package, and a line for each version,
// under which stand the places that have it.
func parsePolicy(text string) map[string]offer {
	found := map[string]offer{}
	var name, version string
	for line := range strings.Lines(text) {
		fields := strings.Fields(strings.Replace(line, " *** ", "     ", 1))
		current := found[name]
		switch {
		case len(fields) == 1 && line[0] != ' ': // a heading
			name = strings.TrimSuffix(fields[0], ":")
			current = offer{}
		case len(fields) < 2:
		case fields[0] == "Candidate:" && fields[1] != "(none)":
			current.candidate = fields[1]
		case strings.HasPrefix(line, "      "): // a place; the status file only says that the version is installed
			if fields[1] != dpkgStatus && !slices.Contains(current.versions, version) {
				current.versions = append(current.versions, version)
			}
		default:
			version = fields[0]
		}
		found[name] = current
	}
	return found
}

// parseProviders reads the "Reverse Provides" sections of apt-cache showpkg.
func parseProviders(text string) map[string][]string {
	providers := map[string][]string{}
	name := ""
	inSection := false
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0:
		case fields[0] == "Package:":
			name = fields[len(fields)-1]
			inSection = false
		case strings.HasPrefix(line, "Reverse Provides:"):
			inSection = true
		case inSection && !slices.Contains(providers[name], fields[0]):
			providers[name] = append(providers[name], fields[0])
			slices.Sort(providers[name])
		}
	}
	return providers
}

// transaction spells steps as the arguments of apt-get, which can install and remove at once.
func (a *apt) transaction(steps []Step, db *database) []string {
	args := []string{"install", "--yes", "--quiet", "--no-auto-remove"}
	if setting := recommends(steps...); setting != "" {
		args = append(args, "-o", "APT::Install-Recommends="+setting)
	}
	if db.broken() {
		args = append(args, "--fix-broken")
	}
	for _, s := range steps {
		switch {
		case s.Verb == Purge:
			args = append(args, "--purge", s.Name+"-")
		case !s.installs():
			args = append(args, s.Name+"-")
		case s.want.File != "":
			args = append(args, s.want.File)
		default:
			args = append(args, s.Name+"="+s.To)
		}
		if s.Verb == Downgrade {
			args = append(args, "--allow-downgrades")
		} else if s.Verb == Finish && db.packages[s.Name].State == Damaged {
			args = append(args, "--reinstall")
		}
	}
	return args
}

func (a *apt) simulate(ctx context.Context, steps []Step, db *database) (effects, error) {
	// A plan simulates a move of a held package before the step that releases it has been taken.
	out, err := a.query(ctx, "apt-get", append(a.transaction(steps, db), "--simulate", "--allow-change-held-packages")...)
	return parseAptSimulation(out), err
}

// parseAptSimulation reads apt-get --simulate, which prints a line for each thing that dpkg would do.
func parseAptSimulation(text string) effects {
	var e effects
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case fields[0] == "Inst":
			e.installs = append(e.installs, fields[1])
		case fields[0] == "Remv" || fields[0] == "Purg":
			e.removes = append(e.removes, fields[1])
		}
	}
	return e
}

func aptLock() (path string, pid int) {
	return recordLockHolder("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock")
}

// change runs a program that needs the locks. If someone takes one first, it waits again.
func (a *apt) change(ctx context.Context, argv ...string) error {
	cmd := host.Tool(argv...)
	maps.Copy(cmd.Env, map[string]string{
		"DEBIAN_FRONTEND":          "noninteractive",
		"APT_LISTCHANGES_FRONTEND": "none",
		"APT_LISTBUGS_FRONTEND":    "none",
		"UCF_FORCE_CONFFOLD":       "1",
		"NEEDRESTART_SUSPEND":      "1", // restarts are for the states to decide
	})
	for races := 0; ; races++ {
		if err := a.await(ctx); err != nil {
			return err
		}
		out, err := a.host.Run(ctx, cmd)
		if err != nil {
			return err
		}
		raced := strings.Contains(out.Stderr, "Could not get lock") || strings.Contains(out.Stderr, "locked by another process")
		if out.Code != 0 && raced && races < maxRaces {
			continue
		}
		err = out.Err(argv[0])
		if err != nil && argv[1] == "install" && strings.Contains(out.Stderr, "Failed to fetch") {
			err = fmt.Errorf("%w: %w", errStaleIndexes, err)
		}
		return err
	}
}

func (a *apt) refresh(ctx context.Context) error {
	// By default a repository that cannot be reached is only a warning.
	return a.change(ctx, "apt-get", "update", "--quiet", "-o", "APT::Update::Error-Mode=any")
}

func (a *apt) commit(ctx context.Context, steps []Step, db *database) error {
	// Configuration files that are already there stay, since the states may have written them.
	options := []string{
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=false",
		"-o", "APT::Cmd::Pattern-Only=true",
	}
	return a.change(ctx, slices.Concat([]string{"apt-get"}, a.transaction(steps, db), options)...)
}

func (a *apt) hold(ctx context.Context, _ *host.Writer, name string, on bool) error {
	if on {
		return a.change(ctx, "apt-mark", "hold", name)
	}
	return a.change(ctx, "apt-mark", "unhold", name)
}
