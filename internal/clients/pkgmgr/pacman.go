package pkgmgr

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const (
	pacmanConf  = "/etc/pacman.conf"
	pacmanLocal = "/var/lib/pacman/local"
	pacmanLock  = "/var/lib/pacman/db.lck"
)

var (
	ignoreLine  = lazy.Regexp(`(?m)^[ \t]*IgnorePkg[ \t]*=(.*)\n?`)
	optionsLine = lazy.Regexp(`(?m)^\[options\].*\n`)
	prerelease  = lazy.Regexp(`(\d)([A-Za-z])`) // 1.0rc1 comes before 1.0
)

// pacman is the backend for Arch. It never answers yes to replacing a package, so a conflict is
// always an error.
type pacman struct{ host *host.Reader }

func (p *pacman) watched() (database, indexes, sources []string) {
	return []string{pacmanLocal, pacmanConf}, []string{"/var/lib/pacman/sync/*.db"}, []string{pacmanConf, "/etc/pacman.d/*list"}
}

// installed reads pacman's database itself: a file for each package, of %FIELD% paragraphs.
func (p *pacman) installed(context.Context) (*database, error) {
	db := &database{packages: map[string]Package{}, providers: map[string][]string{}}
	conf, err := p.host.ReadFile(pacmanConf)
	if err != nil {
		return nil, err
	}
	paths, err := filepath.Glob(pacmanLocal + "/*/desc")
	for _, path := range paths {
		data, err := p.host.ReadFile(path)
		if err != nil {
			return nil, err
		}
		fields := map[string]string{}
		for paragraph := range strings.SplitSeq(string(data), "\n\n") {
			heading, values, _ := strings.Cut(paragraph, "\n")
			fields[heading] = values
		}
		name := fields["%NAME%"]
		db.packages[name] = Package{Version: fields["%VERSION%"], State: Installed}
		for _, provided := range strings.Fields(fields["%PROVIDES%"]) {
			provided, _, _ = strings.Cut(provided, "=")
			db.providers[provided] = append(db.providers[provided], name)
		}
	}
	for _, match := range ignoreLine().FindAllStringSubmatch(string(conf), -1) {
		db.markHeld(strings.Fields(match[1]))
	}
	return db, err
}

func (p *pacman) run(ctx context.Context, args ...string) (string, error) {
	return p.host.Output(ctx, host.Tool(append([]string{"pacman", "--noconfirm"}, args...)...))
}

func (p *pacman) offers(ctx context.Context, names []string) (map[string]offer, error) {
	found := map[string]offer{}
	if _, indexes, _ := p.watched(); isEmpty(indexes) {
		return found, nil
	}
	out, err := p.run(ctx, "--sync", "--list")
	for line := range strings.Lines(out) {
		// Only the first repository that has a package counts.
		if f := strings.Fields(line); len(f) >= 3 && found[f[1]].versions == nil {
			found[f[1]] = offer{}.with(f[2], p.compare)
		}
	}
	for _, name := range names {
		if found[name].versions == nil {
			providers, _ := p.run(ctx, "--sync", "--nodeps", "--nodeps", "--print", "--print-format=%n", name) // fails if there is none
			found[name] = offer{providers: strings.Fields(providers)}
		}
	}
	return found, err
}

// commands spells steps as pacman's commands: removals, then the repositories' packages, then files.
func (p *pacman) commands(steps []Step) [][]string {
	commands := [][]string{{"--remove", "--cascade"}, {"--sync", "--needed"}, {"--upgrade", "--needed"}}
	for _, s := range steps {
		switch {
		case s.Verb == exclude: // pacman pulls in nothing that it can do without
		case s.removes():
			commands[0] = append(commands[0], s.Name)
		case s.want.File != "":
			commands[2] = append(commands[2], s.want.File)
		default:
			commands[1] = append(commands[1], s.Name)
		}
	}
	return slices.DeleteFunc(commands, func(c []string) bool { return len(c) == 2 })
}

func (p *pacman) simulate(ctx context.Context, steps []Step, _ *database) (e effects, err error) {
	for _, command := range p.commands(steps) {
		out, err := p.run(ctx, append(command, "--print", "--print-format=%n")...)
		if err != nil {
			return e, err
		}
		list := &e.installs
		if command[0] == "--remove" {
			list = &e.removes
		}
		for line := range strings.Lines(out) {
			if f := strings.Fields(line); len(f) == 1 {
				*list = append(*list, f[0])
			}
		}
	}
	return e, nil
}

func (p *pacman) commit(ctx context.Context, steps []Step, _ *database) error {
	for _, command := range p.commands(steps) {
		if command[0] == "--remove" && steps[0].Verb == Purge {
			command = append(command, "--nosave")
		}
		_, err := p.run(ctx, command...)
		if err != nil && strings.Contains(err.Error(), "failed retrieving file") {
			return fmt.Errorf("%w: %w", errStaleIndexes, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// await looks for who has the lock file open, since that is all that pacman's lock is.
func (p *pacman) await(ctx context.Context) error {
	return awaitLocks(ctx, p.host, func() (string, int) {
		if _, err := os.Stat(pacmanLock); err != nil {
			return "", 0
		}
		descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is ours
		for _, path := range descriptors {
			var pid int
			if target, _ := os.Readlink(path); target == pacmanLock {
				_, _ = fmt.Sscanf(path, "/proc/%d/", &pid)
				return pacmanLock, pid
			}
		}
		return "", 0 // one that a dead pacman left: pacman's own error says what to do
	})
}

func (p *pacman) refresh(ctx context.Context) error {
	if err := p.await(ctx); err != nil {
		return err
	}
	_, err := p.run(ctx, "--sync", "--refresh")
	return err
}

func (p *pacman) hold(ctx context.Context, w *host.Writer, name string, on bool) error {
	data, err := w.ReadFile(pacmanConf)
	if err != nil {
		return err
	}
	conf := ignoreLine().ReplaceAllStringFunc(string(data), func(line string) string {
		names := strings.Fields(ignoreLine().FindStringSubmatch(line)[1])
		if !slices.Contains(names, name) {
			return line
		}
		names = slices.DeleteFunc(names, func(n string) bool { return n == name })
		if len(names) == 0 {
			return ""
		}
		return "IgnorePkg = " + strings.Join(names, " ") + "\n"
	})
	if at := optionsLine().FindStringIndex(conf); on && at != nil {
		conf = conf[:at[1]] + "IgnorePkg = " + name + "\n" + conf[at[1]:]
	}
	return w.WriteFile(ctx, pacmanConf, host.Put{Content: host.Bytes([]byte(conf))})
}

func (p *pacman) resume(context.Context) error { return nil }

// compare is rpm's order, which pacman's follows but for letters straight after a number.
func (p *pacman) compare(a, b string) int {
	return compareRPM(prerelease().ReplaceAllString(a, "$1~$2"), prerelease().ReplaceAllString(b, "$1~$2"))
}

func (p *pacman) inspect(ctx context.Context, file string) (name, version string, err error) {
	out, err := p.run(ctx, "--query", "--file", file)
	name, version, _ = strings.Cut(strings.TrimSpace(out), " ")
	return name, version, err
}
