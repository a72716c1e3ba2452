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
	"testing"

	"trueup/internal/host"
)

// memory is a backend whose packages are only in memory, and which logs each change asked of it.
type memory struct {
	lockFinder
	watches     watchedFiles
	have        map[string]Package
	providers   map[string][]string
	interrupted bool
	index       map[string]offer
	// mirror becomes the index at a refresh. A version that it lacks cannot be downloaded.
	mirror     map[string]offer
	refreshErr error
	// needs and conflicts say what installing a package pulls in and what it removes.
	needs, recommended, conflicts map[string]string
	// failing fails any transaction that it is in, and ignored is left out with no complaint.
	failing, ignored string
	log              []string
}

func noLock() (string, int) { return "", 0 }

func versions(all ...string) offer { return offer{candidate: all[len(all)-1], versions: all} }

func installed(version string) Package { return Package{Version: version, State: Installed} }

func held(version string) Package { return Package{Version: version, State: Installed, Held: true} }

func pin(text string) Pin {
	p, err := ParsePin(text)
	if err != nil {
		panic(err)
	}
	return p
}

// manage returns a Manager of a small set of packages, with recent indexes.
func manage(t *testing.T, have map[string]Package) (*Manager, *memory) {
	indexFile := filepath.Join(t.TempDir(), "index")
	if err := os.WriteFile(indexFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	b := &memory{
		lockFinder: noLock,
		watches:    watchedFiles{indexes: []string{indexFile}},
		have:       map[string]Package{},
		index: map[string]offer{
			"nginx": versions("1.22-1", "1.24-1", "1.26-1"), "curl": versions("8.0-1"), "git": versions("2.4-1"),
			"chrony": versions("4.3-1"), "ntp": versions("4.2-1"), "postfix": versions("3.7-1"), "exim": versions("4.9-1"),
			"mta": {providers: []string{"exim", "postfix"}}, "http-client": {providers: []string{"curl"}},
		},
		needs:       map[string]string{"git": "perl"},
		recommended: map[string]string{"git": "less"},
		conflicts:   map[string]string{"chrony": "ntp"},
	}
	maps.Copy(b.have, have)
	b.mirror = maps.Clone(b.index)
	return newManager(host.Machine{Image: true}.NewReader(), b), b
}

func (b *memory) watched() watchedFiles   { return b.watches }
func (b *memory) compare(x, y string) int { return compareRPM(x, y) }

func (b *memory) installed(context.Context) (*database, error) {
	return &database{packages: maps.Clone(b.have), providers: b.providers, interrupted: b.interrupted}, nil
}

func (b *memory) offers(context.Context, []string, Scope) (map[string]offer, error) {
	return b.index, nil
}

func (b *memory) upgrade(context.Context, upgrading, *database) (effects, error) {
	return effects{}, errors.ErrUnsupported
}

func (b *memory) files(_ context.Context, name string) (string, error) {
	return "/usr/bin/" + name, nil
}

func (b *memory) inspect(_ context.Context, file string) (packageFile, error) {
	data, err := os.ReadFile(file)
	return parsePackageFile(string(data)), err
}

func (b *memory) simulate(_ context.Context, steps []Step, _ *database) (effects, error) {
	var e effects
	excluded := func(name string) bool {
		return slices.ContainsFunc(steps, func(s Step) bool { return s.Verb == exclude && s.Name == name })
	}
	for _, s := range steps {
		if s.removes() {
			e.removes = append(e.removes, s.Name)
		}
		if !s.installs() {
			continue
		}
		if excluded(b.needs[s.Name]) {
			return e, errors.New("unmet dependencies")
		}
		e.installs = append(e.installs, s.Name, b.needs[s.Name])
		if !excluded(b.recommended[s.Name]) {
			e.installs = append(e.installs, b.recommended[s.Name])
		}
		if other := b.conflicts[s.Name]; b.have[other].present() {
			e.removes = append(e.removes, other)
		}
	}
	return e, nil
}

func (b *memory) refresh(context.Context) error {
	b.log = append(b.log, "refresh")
	if b.refreshErr == nil {
		b.index = b.mirror
	}
	return b.refreshErr
}

func (b *memory) resume(context.Context) error {
	b.log = append(b.log, "resume")
	b.interrupted = false
	return nil
}

func (b *memory) commit(_ context.Context, steps []Step, _ *database) error {
	b.log = append(b.log, describe(steps))
	for _, s := range steps {
		if s.Name == b.failing {
			return errors.New("its script failed")
		}
		if s.installs() && !slices.Contains(b.mirror[s.Name].versions, s.To) {
			return errStaleIndexes
		}
	}
	for _, s := range steps {
		if s.removes() {
			delete(b.have, s.Name)
		} else if s.installs() && s.Name != b.ignored {
			b.have[s.Name] = installed(s.To)
		}
	}
	return nil
}

func (b *memory) hold(_ context.Context, _ *host.Writer, name string, on bool) error {
	b.log = append(b.log, fmt.Sprintf("hold %s=%t", name, on))
	p := b.have[name]
	p.Held = on
	b.have[name] = p
	return nil
}

func describe(steps []Step) string {
	var all []string
	for _, s := range steps {
		text := s.String()
		if s.DeferReason != "" {
			text += " (" + s.DeferReason + ")"
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func planned(t *testing.T, m *Manager, want Want, declared Declared) string {
	steps, err := m.Plan(t.Context(), want, declared)
	if err != nil {
		return "error: " + err.Error()
	}
	return describe(steps)
}

func TestPlanOfOnePackage(t *testing.T) {
	configOnly := Package{Version: "1.22-1", State: ConfigOnly}
	for name, c := range map[string]struct {
		have  Package
		want  Want
		steps string
	}{
		"missing":                     {steps: "install nginx 1.26-1"},
		"any version will do":         {have: installed("1.22-1")},
		"only its configuration left": {have: configOnly, steps: "install nginx 1.26-1"},
		"half configured":             {have: Package{Version: "1.22-1", State: Unfinished}, steps: "finish installing nginx"},
		"latest":                      {have: installed("1.22-1"), want: Want{Latest: true}, steps: "upgrade nginx from 1.22-1 to 1.26-1"},
		"latest never downgrades":     {have: installed("2.0-1"), want: Want{Latest: true}},
		"newest within a pin":         {want: Want{Pin: pin("< 1.26")}, steps: "install nginx 1.24-1"},
		"already within a pin":        {have: installed("1.22-1"), want: Want{Pin: pin("< 1.26")}},
		"pinned lower": {
			have: installed("1.26-1"), want: Want{Pin: pin("1.22*")}, steps: "downgrade nginx from 1.26-1 to 1.22-1",
		},
		"pinned to what the indexes lack": {
			want: Want{Pin: pin("9")},
			steps: `install nginx 9 (no version of nginx matches "9"; the indexes have 1.26-1, 1.24-1, 1.22-1; ` +
				"apply refreshes the indexes first)",
		},
		"remove":                     {have: installed("1.22-1"), want: Want{Remove: true}, steps: "remove nginx"},
		"remove keeps configuration": {have: configOnly, want: Want{Remove: true}},
		"purge":                      {have: configOnly, want: Want{Remove: true, Purge: true}, steps: "purge nginx"},
		"nothing to purge":           {want: Want{Remove: true, Purge: true}},
		"install and hold":           {want: Want{Hold: new(true)}, steps: "install nginx 1.26-1; hold nginx"},
		"already held":               {have: held("1.22-1"), want: Want{Hold: new(true)}},
		"an undeclared hold is kept": {have: held("1.22-1")},
		"release":                    {have: held("1.22-1"), want: Want{Hold: new(false)}, steps: "release the hold on nginx"},
		"move a hold": {
			have: held("1.22-1"), want: Want{Pin: pin("1.24"), Hold: new(true)},
			steps: "release the hold on nginx; upgrade nginx from 1.22-1 to 1.24-1; hold nginx",
		},
		"an undeclared hold is in the way": {
			have: held("1.22-1"), want: Want{Remove: true},
			steps: "error: cannot remove nginx: the package is held; set hold = false to release it, or hold = true to move the hold",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, b := manage(t, map[string]Package{"nginx": c.have})
			c.want.Name = "nginx"
			if got := planned(t, m, c.want, Declared{}); got != c.steps {
				t.Errorf("got  %s\nwant %s", got, c.steps)
			}
			if b.log != nil {
				t.Errorf("the plan made changes: %q", b.log)
			}
		})
	}
}

func TestPlanAmongOtherPackages(t *testing.T) {
	present := func(name string) Declared { return Declared{Present: map[string]string{name: "package." + name}} }
	needed := func(_ string, files []string) (string, error) { return "which has " + files[0], nil }
	absent := func(name string) Declared { return Declared{Absent: map[string]string{name: "package." + name}} }
	for _, c := range []struct {
		name     string
		declared Declared
		steps    string
	}{
		{"chrony", Declared{}, "install chrony 4.3-1, which also removes ntp"},
		{"chrony", present("ntp"), "error: to install chrony would remove ntp, which package.ntp declares present; the two cannot both hold"},
		{"chrony", Declared{Present: present("chrony").Present, Absent: absent("ntp").Absent}, "install chrony 4.3-1"},
		{"chrony", Declared{WhyNeeded: needed}, `error: to install chrony would also remove ntp, which has /usr/bin/ntp; ` +
			`if that is meant, declare package "ntp" { ensure = "absent" }`},
		{"chrony", Declared{WhyNeeded: needed, Absent: absent("ntp").Absent}, "install chrony 4.3-1, which also removes ntp"},
		{"git", absent("less"), "install git 2.4-1"},
		{"git", absent("perl"), "error: to install git would install perl, which package.perl declares absent; the two cannot both hold"},
		{"http-client", Declared{}, "install curl 8.0-1"},
		{"mta", Declared{}, "error: mta is a virtual package; declare one of exim, postfix"},
		{"mta", present("postfix"), "install postfix 3.7-1"},
		{"time-daemon", Declared{}, ""},
	} {
		m, b := manage(t, map[string]Package{"ntp": installed("4.2-1")})
		b.providers = map[string][]string{"time-daemon": {"ntp"}}
		if got := planned(t, m, Want{Name: c.name}, c.declared); got != c.steps {
			t.Errorf("%s with %v:\ngot  %s\nwant %s", c.name, c.declared, got, c.steps)
		}
	}
}

func TestAFileNamesItsOwnPackage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "download.deb")
	if err := os.WriteFile(file, []byte("nginx 1.22-1"), 0o600); err != nil {
		t.Fatal(err)
	}
	m, _ := manage(t, map[string]Package{"nginx": installed("1.22-1")})
	want := Want{Name: "web", File: file, Hold: new(true)}
	if got := planned(t, m, want, Declared{}); got != "hold nginx" {
		t.Errorf("the plan is %q", got)
	}
	if got, err := m.Version(t.Context(), want); got != "1.22-1" {
		t.Errorf("the version is %q, %v", got, err)
	}
}

// apply takes the wants through Prepare, Plan and Commit, and returns the errors' texts.
func apply(t *testing.T, m *Manager, wants []Want, declared Declared) (failures []string) {
	if err := m.Prepare(t.Context(), wants, declared); err != nil {
		return []string{err.Error()}
	}
	var steps []Step
	for _, want := range wants {
		more, err := m.Plan(t.Context(), want, declared)
		if err != nil {
			return []string{err.Error()}
		}
		steps = append(steps, more...)
	}
	for i, err := range m.Commit(withMemos(t.Context()), host.NewWriter(m.host, host.Unjournalled{}), steps, declared) {
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s %s: %v", steps[i].Verb, steps[i].Name, err))
		}
	}
	return failures
}

func TestApply(t *testing.T) {
	curl := Want{Name: "curl"}
	git := Want{Name: "git"}
	upgrade := Want{Name: "nginx", Pin: pin("1.24"), Hold: new(true)}
	for name, c := range map[string]struct {
		setUp         func(*memory)
		wants         []Want
		declared      Declared
		log, failures []string
	}{
		"one transaction, between the changes to holds": {
			wants: []Want{curl, upgrade, {Name: "ntp", Remove: true}},
			log:   []string{"hold nginx=false", "install curl 8.0-1; upgrade nginx from 1.22-1 to 1.24-1; remove ntp", "hold nginx=true"},
		},
		"a transaction for each setting": {
			wants: []Want{curl, {Name: "exim", Recommends: new(false)}, {Name: "ntp", Remove: true, Purge: true}, git},
			log:   []string{"install curl 8.0-1; install git 2.4-1", "install exim 4.9-1", "purge ntp"},
		},
		"what is declared absent is kept out": {
			wants: []Want{git}, declared: Declared{Absent: map[string]string{"less": "package.less"}},
			log: []string{"install git 2.4-1; exclude less"},
		},
		"a bad package fails alone, and is not held": {
			setUp:    func(b *memory) { b.failing = "curl" },
			wants:    []Want{{Name: "curl", Hold: new(true)}, git},
			log:      []string{"install curl 8.0-1; install git 2.4-1", "install curl 8.0-1", "install git 2.4-1"},
			failures: []string{"install curl: its script failed", "hold curl: its script failed"},
		},
		"a failed upgrade is held again": {
			setUp:    func(b *memory) { b.failing = "nginx" },
			wants:    []Want{upgrade},
			log:      []string{"hold nginx=false", "upgrade nginx from 1.22-1 to 1.24-1", "hold nginx=true"},
			failures: []string{"upgrade nginx: its script failed"},
		},
		"success is checked": {
			setUp:    func(b *memory) { b.ignored = "curl" },
			wants:    []Want{curl},
			log:      []string{"install curl 8.0-1"},
			failures: []string{"install curl: install curl 8.0-1: the package manager reported success, but did not do it"},
		},
		"the mirror has moved on": {
			setUp: func(b *memory) { b.mirror["curl"] = versions("8.0-2") },
			wants: []Want{curl},
			log:   []string{"install curl 8.0-1", "refresh", "install curl 8.0-2"},
		},
		"an interrupted transaction is finished": {
			setUp: func(b *memory) { b.interrupted = true },
			wants: []Want{{Name: "ntp"}},
			log:   []string{"resume"},
		},
		"an unknown name is worth one refresh": {
			wants:    []Want{{Name: "nginz"}},
			log:      []string{"refresh"},
			failures: []string{"the package indexes have no package named nginz"},
		},
		"a failed refresh does not stop an install": {
			setUp: func(b *memory) {
				b.watches.indexes = nil
				b.refreshErr = errors.New("no route")
			},
			wants: []Want{curl},
			log:   []string{"refresh", "install curl 8.0-1"},
		},
		"a failed refresh does stop latest": {
			setUp:    func(b *memory) { b.refreshErr = errors.New("no route") },
			wants:    []Want{{Name: "ntp", Latest: true}},
			log:      []string{"refresh"},
			failures: []string{"refresh the package indexes: no route"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, b := manage(t, map[string]Package{"nginx": held("1.22-1"), "ntp": installed("4.2-1")})
			if c.setUp != nil {
				c.setUp(b)
			}
			same(t, "failures", apply(t, m, c.wants, c.declared), c.failures)
			same(t, "changes", b.log, c.log)
			if c.failures != nil {
				return
			}
			for _, want := range c.wants {
				same(t, "a second plan", planned(t, m, want, c.declared), "")
			}
		})
	}
}

func TestAStopRequestEndsTheWaitForALock(t *testing.T) {
	ctx, stop := host.WithStop(t.Context())
	stop()
	err := lockFinder(func() (string, int) { return "/lock", 0 }).await(ctx)
	same(t, "the error", fmt.Sprint(err), "wait for /lock, which another process holds: interrupted while waiting")
}
