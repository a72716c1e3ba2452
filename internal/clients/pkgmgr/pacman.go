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
	pacmanConf     = "/etc/pacman.conf"
	pacmanLocal    = "/var/lib/pacman/local"
	pacmanLockFile = "/var/lib/pacman/db.lck"
)

var (
	ignoreLine  = lazy.Regexp(`(?m)^[ \t]*IgnorePkg[ \t]*=(.*)\n?`)
	optionsLine = lazy.Regexp(`(?m)^\[options\].*\n`)
	prerelease  = lazy.Regexp(`(\d)([A-Za-z])`) // 1.0rc1 comes before 1.0
)

// pacman is the backend for Arch. It never answers yes to replacing a package, so a conflict is
// always an error.
type pacman struct {
	lockFinder
	host *host.Reader
}

func (p *pacman) watched() watchedFiles {
	return watchedFiles{
		database: []string{pacmanLocal, pacmanConf},
		indexes:  []string{"/var/lib/pacman/sync/*.db"},
		sources:  []string{pacmanConf, "/etc/pacman.d/*list"},
	}
}

// installed reads pacman's database itself, so that an unchanged run starts no process.
func (p *pacman) installed(context.Context) (*database, error) {
	conf, err := p.host.ReadFile(pacmanConf)
	if err != nil {
		return nil, err
	}
	paths, err := filepath.Glob(pacmanLocal + "/*/desc")
	if err != nil {
		return nil, err
	}
	db := newDatabase()
	for _, path := range paths {
		desc, err := p.host.ReadFile(path)
		if err != nil {
			return nil, err
		}
		addPacmanPackage(db, string(desc))
	}
	db.markHeld(ignoredPackages(string(conf)))
	return db, nil
}

// addPacmanPackage reads a package's desc file, which has a paragraph for each %FIELD%.
func addPacmanPackage(db *database, desc string) {
	fields := map[string]string{}
	for paragraph := range strings.SplitSeq(desc, "\n\n") {
		heading, values, _ := strings.Cut(paragraph, "\n")
		fields[heading] = values
	}
	name := fields["%NAME%"]
	db.packages[name] = Package{Version: fields["%VERSION%"], State: Installed}
	if strings.TrimSpace(fields["%REASON%"]) == "1" {
		db.dependencies = append(db.dependencies, name)
	}
	for _, provided := range strings.Fields(fields["%PROVIDES%"]) {
		provided, _, _ = strings.Cut(provided, "=")
		db.providers[provided] = append(db.providers[provided], name)
	}
}

// ignoredPackages returns the names on the IgnorePkg lines of pacman.conf, which are its holds.
func ignoredPackages(conf string) []string {
	var names []string
	for _, match := range ignoreLine().FindAllStringSubmatch(conf, -1) {
		names = append(names, strings.Fields(match[1])...)
	}
	return names
}

// change is run for a transaction, which the user may watch.
func (p *pacman) change(ctx context.Context, args ...string) error {
	cmd := host.Tool(append([]string{"pacman", "--noconfirm"}, args...)...)
	cmd.Live = true
	_, err := p.host.Output(ctx, cmd)
	return err
}

func (p *pacman) run(ctx context.Context, args ...string) (string, error) {
	return p.host.Output(ctx, host.Tool(append([]string{"pacman", "--noconfirm"}, args...)...))
}

func (p *pacman) offers(ctx context.Context, names []string, _ Scope) (map[string]offer, error) {
	if noneExist(p.watched().indexes) {
		return map[string]offer{}, nil
	}
	return p.search(ctx, names)
}

// search lists all the repositories' packages, and looks for a provider of each name that none has.
func (p *pacman) search(ctx context.Context, names []string) (map[string]offer, error) {
	out, err := p.run(ctx, "--sync", "--list")
	if err != nil {
		return nil, err
	}
	found := map[string]offer{}
	for line := range strings.Lines(out) {
		fields := strings.Fields(line) // the repository, the name and the version
		if len(fields) < 3 {
			continue
		}
		// Only the first repository that has a package counts.
		if name := fields[1]; found[name].versions == nil {
			found[name] = offer{}.with(fields[2], fields[0], p.compare)
		}
	}
	for _, name := range names {
		if found[name].versions == nil {
			providers, _ := p.run(ctx, "--sync", "--nodeps", "--nodeps", "--print", "--print-format=%n", name) // fails if there is none
			found[name] = offer{providers: strings.Fields(providers)}
		}
	}
	return found, nil
}

// commands spells steps as pacman's commands: removals, then the repositories' packages, then files.
func (p *pacman) commands(steps []Step) [][]string {
	var removals, names, files []string
	for _, s := range steps {
		switch {
		case s.Verb == exclude: // pacman pulls in nothing that it can do without
		case s.removes():
			removals = append(removals, strings.TrimPrefix(s.Name, "@"))
		case s.want.File != "":
			files = append(files, s.want.File)
		default:
			names = append(names, strings.TrimPrefix(s.Name, "@"))
		}
	}
	var commands [][]string
	if removals != nil {
		commands = append(commands, append([]string{"--remove", "--cascade"}, removals...))
	}
	if names != nil {
		commands = append(commands, append([]string{"--sync", "--needed"}, names...))
	}
	if files != nil {
		commands = append(commands, append([]string{"--upgrade", "--needed"}, files...))
	}
	return commands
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
			if f := strings.Fields(line); len(f) == 1 { // anything longer is a remark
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
		if err := p.change(ctx, command...); err != nil {
			return markStale(err, "failed retrieving file")
		}
	}
	return nil
}

// pacmanLock looks for a process that has the lock file open, since that is all that pacman's lock is.
func pacmanLock() (path string, pid int) {
	if _, err := os.Stat(pacmanLockFile); err != nil {
		return "", 0
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is ours
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target == pacmanLockFile {
			_, _ = fmt.Sscanf(descriptor, "/proc/%d/", &pid)
			return pacmanLockFile, pid
		}
	}
	return "", 0 // a dead pacman left the file, and pacman's own error says what to do
}

func (p *pacman) refresh(ctx context.Context) error {
	if err := p.await(ctx); err != nil {
		return err
	}
	_, err := p.run(ctx, "--sync", "--refresh")
	return err
}

func (p *pacman) hold(ctx context.Context, w *host.Writer, name string, on bool) error {
	return w.Edit(ctx, pacmanConf, func(conf string) string { return setIgnored(conf, name, on) })
}

// setIgnored returns pacman.conf with a package on an IgnorePkg line of its own, or on none.
func setIgnored(conf, name string, ignored bool) string {
	conf = ignoreLine().ReplaceAllStringFunc(conf, func(line string) string {
		names := ignoredPackages(line)
		if !slices.Contains(names, name) {
			return line
		}
		names = slices.DeleteFunc(names, func(n string) bool { return n == name })
		if len(names) == 0 {
			return ""
		}
		return "IgnorePkg = " + strings.Join(names, " ") + "\n"
	})
	heading := optionsLine().FindStringIndex(conf)
	if !ignored {
		return conf
	}
	if heading == nil {
		return "[options]\nIgnorePkg = " + name + "\n" + conf
	}
	return conf[:heading[1]] + "IgnorePkg = " + name + "\n" + conf[heading[1]:]
}

func (p *pacman) resume(context.Context) error { return nil }

// compare is rpm's order, except that letters straight after a number mark a prerelease.
func (p *pacman) compare(a, b string) int {
	return compareRPM(prerelease().ReplaceAllString(a, "$1~$2"), prerelease().ReplaceAllString(b, "$1~$2"))
}

func (p *pacman) files(ctx context.Context, name string) (string, error) {
	return p.host.Output(ctx, host.Tool("pacman", "--query", "--list", "--quiet", "--", name))
}

func (p *pacman) inspect(ctx context.Context, file string) (packageFile, error) {
	out, err := p.run(ctx, "--query", "--file", file)
	return parsePackageFile(out), err
}
