package pkgmgr

import (
	"context"
	"encoding/xml"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"trueup/internal/host"
)

// zypperHolds lists the packages that are held. zypper calls a hold a lock.
const zypperHolds = "/etc/zypp/locks"

// These are the exit codes of zypper that need not mean a failure.
const (
	zypperNoRepositories    = 6
	zypperLocked            = 7
	zypperRebootNeeded      = 102
	zypperRestartNeeded     = 103
	zypperNotFound          = 104
	zypperRepositorySkipped = 106
)

// zypper is the backend for SUSE.
type zypper struct {
	lockFinder
	host *host.Reader
}

// zypperAnswer is the parts that we need of zypper's XML.
type zypperAnswer struct {
	Found     []solvable `xml:"search-result>solvable-list>solvable"`
	Install   []solvable `xml:"install-summary>to-install>solvable"`
	Upgrade   []solvable `xml:"install-summary>to-upgrade>solvable"`
	Downgrade []solvable `xml:"install-summary>to-downgrade>solvable"`
	Remove    []solvable `xml:"install-summary>to-remove>solvable"`
	Messages  []string   `xml:"message"`
	Problems  []string   `xml:"prompt>description"`
}

// solvable is zypper's word for a package. Its Edition is its version.
type solvable struct {
	Name       string `xml:"name,attr"`
	Edition    string `xml:"edition,attr"`
	Repository string `xml:"repository,attr"`
	Arch       string `xml:"arch,attr"`
	// Type tells a package from a patch or a pattern, in a summary.
	Type string `xml:"type,attr"`
}

func (a zypperAnswer) effects() (e effects) {
	for _, s := range slices.Concat(a.Install, a.Upgrade, a.Downgrade) {
		if s.Type == "package" {
			e.add(Move{Name: s.Name, arch: s.Arch, To: s.Edition})
		}
	}
	for _, s := range a.Remove {
		if s.Type == "package" {
			e.add(Move{Name: s.Name, arch: s.Arch, From: s.Edition})
		}
	}
	return e
}

func (z *zypper) priorities() map[string]int {
	return readPriorities(z.host, "/etc/zypp/repos.d/*.repo")
}

func (z *zypper) watched() watchedFiles {
	return watchedFiles{
		database: append(rpmDatabases(), zypperHolds),
		indexes:  []string{"/var/cache/zypp/raw/*/repodata/repomd.xml"},
		sources:  []string{"/etc/zypp/repos.d", "/etc/zypp/repos.d/*.repo", "/etc/pki/rpm-gpg/*"},
	}
}

// rpmOptions have rpm read zypper's database. Debian's rpm would look in the home directory.
func (z *zypper) rpmOptions() []string {
	if found, _ := z.host.Exists("/var/lib/rpm"); found {
		return []string{"--dbpath", "/var/lib/rpm"}
	}
	return nil
}

func (z *zypper) installed(ctx context.Context) (*database, error) {
	db, err := readRPMs(ctx, z.host, z.rpmOptions()...)
	if err != nil {
		return nil, err
	}
	locks, err := z.host.ReadFile(zypperHolds)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(locks)) {
		if name, ok := strings.CutPrefix(line, "solvable_name:"); ok {
			db.markHeld(strings.Fields(name))
		}
	}
	return db, nil
}

// ask runs zypper once it is free, since even a query takes its lock.
func (z *zypper) ask(ctx context.Context, args ...string) (answer zypperAnswer, err error) {
	for races := 0; ; races++ {
		if err := z.await(ctx); err != nil {
			return answer, err
		}
		cmd := host.Tool(append([]string{"zypper", "--non-interactive", "--xmlout"}, args...)...)
		cmd.Live = !slices.Contains(args, "search") && !slices.Contains(args, "--dry-run")
		cmd.Reword = newZypperWords
		out, err := z.host.Run(ctx, cmd)
		if err != nil {
			return answer, err
		}
		if out.Code == zypperLocked && races < maxRaces {
			continue
		}
		parseErr := xml.Unmarshal([]byte(out.Stdout), &answer)
		if zypperSucceeded(out.Code, args) {
			return answer, parseErr
		}
		if parseErr == nil {
			out.Stdout = strings.Join(slices.Concat(answer.Messages, answer.Problems), "\n")
		}
		return answer, out.Err("zypper")
	}
}

func zypperSucceeded(code int, args []string) bool {
	switch code {
	case 0, zypperRebootNeeded, zypperRestartNeeded, zypperRepositorySkipped:
		return true
	case zypperNotFound, zypperNoRepositories:
		return slices.Contains(args, "search")
	}
	return false
}

func (z *zypper) offers(ctx context.Context, names []string, _ Scope) (map[string]offer, error) {
	// With no index on disk, zypper would fetch one even when told not to refresh.
	if noneExist(z.watched().indexes) {
		return map[string]offer{}, nil
	}
	return z.search(ctx, names)
}

// search looks for packages of the given names, and for the providers of the names that none has.
func (z *zypper) search(ctx context.Context, names []string) (map[string]offer, error) {
	search := []string{"--no-refresh", "search", "--details", "--match-exact", "--case-sensitive", "--type", "package"}
	answer, err := z.ask(ctx, slices.Concat(search, names)...)
	if err != nil {
		return nil, err
	}
	found := map[string]offer{}
	for _, s := range answer.Found {
		if s.Repository != "(System Packages)" {
			found[s.Name] = found[s.Name].with(s.Edition, s.Repository, compareRPM)
		}
	}
	for _, name := range names {
		if found[name].versions != nil {
			continue
		}
		answer, err := z.ask(ctx, slices.Concat(search, []string{"--provides", name})...)
		if err != nil {
			return nil, err
		}
		providers := namesOf(answer.Found)
		slices.Sort(providers)
		found[name] = offer{providers: slices.Compact(providers)}
	}
	return found, nil
}

func namesOf(all []solvable) []string {
	var names []string
	for _, s := range all {
		names = append(names, s.Name)
	}
	return names
}

// transaction spells steps as the arguments of zypper, which can install and remove at once.
func (z *zypper) transaction(steps []Step, options ...string) []string {
	options = append([]string{"--no-refresh", "install", "--auto-agree-with-licenses", "--oldpackage"}, options...)
	switch recommends(steps...) {
	case "true":
		options = append(options, "--recommends")
	case "false":
		options = append(options, "--no-recommends")
	}
	var operands []string
	for _, s := range steps {
		switch {
		case !s.installs():
			operands = append(operands, "!"+zypperSpec(s.Name, s.From))
			for _, other := range s.Tied {
				operands = append(operands, "!"+zypperSpec(other.Name, other.From))
			}
		case s.want.File != "":
			// As with apt and dnf, whoever supplies the file vouches for it.
			options = append(options, "--allow-unsigned-rpm")
			operands = append(operands, s.want.File)
		default:
			operands = append(operands, zypperSpec(s.Name, s.To))
		}
	}
	onlyRemoves := !slices.ContainsFunc(steps, func(s Step) bool { return !s.removes() })
	if onlyRemoves {
		options = append(options, "--force-resolution") // as zypper remove does: what needs them goes too
	}
	return slices.Concat(options, []string{"--"}, operands)
}

func zypperSpec(name, version string) string {
	if pattern, isGroup := strings.CutPrefix(name, "@"); isGroup {
		return "pattern()=" + pattern // the package that stands for it
	}
	return strings.TrimSuffix(name+"="+version, "=")
}

func (z *zypper) simulate(ctx context.Context, steps []Step, _ *database) (effects, error) {
	answer, err := z.ask(ctx, z.transaction(steps, "--dry-run")...)
	return answer.effects(), err
}

func (z *zypper) commit(ctx context.Context, steps []Step, _ *database) error {
	_, err := z.ask(ctx, z.transaction(steps)...)
	return markStale(err, "not found on medium", "Failed to provide Package", "Digest verification failed")
}

func zypperLock() (path string, pid int) { return rpmLockHolder("/run/zypp.pid") }

func (z *zypper) refresh(ctx context.Context) error {
	_, err := z.ask(ctx, "refresh")
	return err
}

func (z *zypper) hold(ctx context.Context, _ *host.Writer, name string, on bool) error {
	verb := "removelock"
	if on {
		verb = "addlock"
	}
	_, err := z.ask(ctx, verb, name)
	return err
}

func (z *zypper) resume(context.Context) error { return nil }

func (z *zypper) compare(a, b string) int { return compareRPM(a, b) }

func (z *zypper) inspect(ctx context.Context, file string) (packageFile, error) {
	return inspectRPM(ctx, z.host, file)
}

func (z *zypper) files(ctx context.Context, name string) (string, error) {
	return listRPM(ctx, z.host, name, z.rpmOptions()...)
}
