package pkgmgr

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// apt is the backend for Debian and the distributions that derive from it.
type apt struct {
	lockFinder
	host *host.Reader
	arch string // the native one, known once the database is read
}

func (a *apt) watched() watchedFiles {
	return watchedFiles{
		database: []string{dpkgStatus, dpkgUpdates, aptMarks},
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
	inputs := slices.Concat([]string{dpkgStatus, dpkgUpdates}, files.indexes, files.sources, []string{"/var/lib/apt/lists", "/etc/apt/apt.conf.d"})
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

func (a *apt) offers(ctx context.Context, names []string, scope Scope) (map[string]offer, error) {
	out, err := a.query(ctx, "apt-cache", slices.Concat([]string{"policy"}, targetRelease(scope), names)...)
	if err != nil && strings.Contains(err.Error(), "APT::Default-Release") {
		return nil, unavailablef("no repository has the release %s", scope.Release)
	}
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
		if bare, architecture, _ := strings.Cut(name, ":"); architecture == a.arch || architecture == "all" {
			found[name] = found[bare]
		}
		if _, isKnown := found[name]; !isKnown { // only another architecture has it, and apt has answered for that
			foreign := slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(other string) bool { return !strings.HasPrefix(other, name+":") })
			found[name] = offer{providers: foreign}
		}
	}
	return found, nil
}

func targetRelease(scope Scope) []string {
	if scope.Release == "" {
		return nil
	}
	return []string{"--target-release", scope.Release}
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
			if fields[1] != dpkgStatus {
				current = current.from(version, strings.Join(fields[1:], " "))
			}
		default:
			version = fields[0]
			if strings.HasPrefix(fields[1], "-") {
				current.banned = append(current.banned, version)
			}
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
	args = append(args, targetRelease(scopeOf(steps))...)
	tied := tiedTo(steps)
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
		case !s.want.Pin.isZero() || s.want.Latest || !slices.ContainsFunc(tied, func(move Move) bool { return move.Name == s.Name }):
			args = append(args, s.Name+"="+s.To)
		}
		if s.Verb == Downgrade {
			args = append(args, "--allow-downgrades")
		} else if s.Verb == Finish && db.packages[s.Name].State == Damaged {
			args = append(args, "--reinstall")
		}
	}
	for _, move := range tied {
		args = append(args, move.Name+"="+move.To)
	}
	if tied != nil { // they are dependencies; the declared packages are marked afterwards
		args = append(args, "--allow-downgrades", "--mark-auto")
	}
	return args
}

func tiedTo(steps []Step) (tied []Move) {
	for _, s := range steps {
		tied = append(tied, s.Tied...)
	}
	return tied
}

func (a *apt) simulate(ctx context.Context, steps []Step, db *database) (effects, error) {
	// A plan simulates a move of a held package before the step that releases it has been taken.
	out, err := a.query(ctx, "apt-get", append(a.transaction(steps, db), "--simulate", "--allow-change-held-packages")...)
	return parseAptSimulation(out), err
}

// aptAction captures the verb, the package, and the versions before and after.
var aptAction = lazy.Regexp(`^(Inst|Remv|Purg) (\S+)(?: \[([^\]]*)\])?(?: \((\S+))?`)

// parseAptSimulation reads apt-get --simulate, which prints a line for each thing that dpkg would do.
func parseAptSimulation(text string) (e effects) {
	listsKeptBack := false
	for line := range strings.Lines(text) {
		if line[0] != ' ' {
			listsKeptBack = strings.Contains(line, "have been kept back")
		} else if listsKeptBack {
			e.keptBack = append(e.keptBack, strings.Fields(line)...)
		}
		switch match := aptAction().FindStringSubmatch(line); {
		case match == nil:
		case match[1] == "Inst":
			e.add(Move{Name: match[2], From: match[3], To: match[4]})
		default:
			e.add(Move{Name: match[2], From: match[3]})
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
	cmd.Live = true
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

// dpkgOptions keep the configuration files that are there, since the states may have written them.
var dpkgOptions = []string{
	"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold", "-o", "Dpkg::Use-Pty=false",
	"-o", "APT::Cmd::Pattern-Only=true",
}

func (a *apt) commit(ctx context.Context, steps []Step, db *database) error {
	return a.change(ctx, slices.Concat([]string{"apt-get"}, a.transaction(steps, db), dpkgOptions)...)
}

func (a *apt) hold(ctx context.Context, _ *host.Writer, name string, on bool) error {
	if on {
		return a.change(ctx, "apt-mark", "hold", name)
	}
	return a.change(ctx, "apt-mark", "unhold", name)
}
