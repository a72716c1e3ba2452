// Package salt translates a tree of Salt states to HCL, and reports a run in the shape of Salt's results.
//
// A translation has these steps: gather renders the SLS files into declarations, expand makes a state
// of each name, link resolves the requisites, schedule orders the states, each state's function adds
// its blocks, and connect writes the edges between them.
package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// DefaultConfigDir is where a minion keeps its configuration.
const DefaultConfigDir = "/etc/salt"

// Tree says which states to render, and for which minion. Its JSON is a stored format.
type Tree struct {
	Roots       []string `json:"roots"`
	PillarRoots []string `json:"pillar_roots"`
	// Roots and PillarRoots are those of base. These are the other environments.
	Environments       []render.Environment `json:"environments,omitempty"`
	PillarEnvironments []render.Environment `json:"pillar_environments,omitempty"`
	// SaltEnv and PillarEnv hold the run to one environment, in the place of any that the configuration names.
	SaltEnv   string `json:"saltenv,omitempty"`
	PillarEnv string `json:"pillarenv,omitempty"`
	// Secrets are the texts in Pillar that were decrypted on another machine.
	Secrets []string `json:"secrets,omitempty"`
	// SLS names the states. Without any, the top file does.
	SLS       []string `json:"sls"`
	Exclude   []string `json:"exclude,omitempty"`
	ID        string   `json:"id,omitempty"`
	ConfigDir string   `json:"config_dir,omitempty"`
	// Pillar is YAML that overrides the pillar from the roots.
	Pillar   string `json:"pillar,omitempty"`
	Failhard bool   `json:"failhard,omitempty"`
	// States is YAML that takes the place of any SLS, as for state.single.
	States string `json:"states,omitempty"`
	// OnlyID limits the run to the states of one id and their requisites, as state.sls_id does.
	OnlyID string `json:"only_id,omitempty"`
}

// Locate makes the tree's paths absolute. Its error names each one that is not a directory.
func (t *Tree) Locate() error {
	var problems []error
	locate := func(what, dir string) string {
		if !isDir(dir) && !render.IsTemplate(dir) {
			problems = append(problems, fmt.Errorf("the %s %q is not a directory", what, dir))
			return dir
		}
		if absolute, err := filepath.Abs(dir); err == nil {
			return absolute
		}
		return dir
	}
	t.MapRoots(func(dir string) string { return locate("file root", dir) }, func(dir string) string { return locate("pillar root", dir) })
	if t.ConfigDir != "" && t.ConfigDir != DefaultConfigDir {
		t.ConfigDir = locate("configuration", t.ConfigDir)
	}
	return errors.Join(problems...)
}

// MapRoots changes the file roots and the pillar roots of every environment. Copies of the tree keep theirs.
func (t *Tree) MapRoots(files, pillar func(dir string) string) {
	change := func(base *[]string, others *[]render.Environment, to func(string) string) {
		*others = slices.Clone(*others)
		lists := []*[]string{base}
		for i := range *others {
			lists = append(lists, &(*others)[i].Dirs)
		}
		for _, list := range lists {
			*list = slices.Clone(*list)
			for i, dir := range *list {
				(*list)[i] = to(dir)
			}
		}
	}
	change(&t.Roots, &t.Environments, files)
	change(&t.PillarRoots, &t.PillarEnvironments, pillar)
}

// AllRoots returns the file roots and the pillar roots of every environment.
func (t Tree) AllRoots() (files, pillar []string) {
	noteIn := func(list *[]string) func(string) string {
		return func(dir string) string {
			*list = append(*list, dir)
			return dir
		}
	}
	t.MapRoots(noteIn(&files), noteIn(&pillar))
	return files, pillar
}

// KeyDir returns the directory of the keyring that decrypts for the tree.
func (t Tree) KeyDir() string {
	return render.KeyDir(render.ReadConfig(&yaml11.Findings{}, t.ConfigDir).All)
}

// WithDefaults fills in the roots that are not given from the minion's configuration, or else with Salt's own.
func (t Tree) WithDefaults() Tree {
	config := render.ReadConfig(&yaml11.Findings{}, t.ConfigDir) // Minion reports what is wrong with it
	if t.Roots == nil {
		t.Environments = config.Environments
	}
	if t.PillarRoots == nil {
		t.PillarEnvironments = config.PillarEnvironments
	}
	t.Roots = chooseRoots(t.Roots, config.Roots, "/srv/salt")
	t.PillarRoots = chooseRoots(t.PillarRoots, config.PillarRoots, "/srv/pillar")
	return t
}

func chooseRoots(given, configured []string, usual string) []string {
	switch {
	case given != nil:
		return given
	case configured == nil && exists(usual):
		return []string{usual}
	}
	return configured
}

// Minion returns the machine as the tree's templates see it, before it has a pillar.
func (t Tree) Minion(ctx context.Context, h *host.Reader) *render.Minion {
	m := render.NewMinion(ctx, t.Roots, nil, nil, h)
	config := render.ReadConfig(&m.Findings, t.ConfigDir)
	var err error
	m.Grains, err = render.Grains(h, config, t.ID)
	if err != nil {
		m.Diagnostics = append(m.Diagnostics, diag.Failure("Cannot gather the grains", err)...)
	}
	m.Config = config.All
	m.ConfigDir = t.ConfigDir
	t.chooseEnvironments(m)
	m.LoadPython(m.Roots.Dirs, true, config.Grains)
	return m
}

// chooseEnvironments settles the options saltenv and pillarenv, and gives the minion the environments of its files.
func (t Tree) chooseEnvironments(m *render.Minion) {
	options := jinja.Args{Named: m.Config}
	saltEnv := cmp.Or(t.SaltEnv, options.Text(0, "saltenv", options.Text(0, "environment", "")))
	if options.Flag(0, "lock_saltenv", false) {
		saltEnv = options.Text(0, "saltenv", "")
	}
	pillarEnv := options.Text(0, "pillarenv", "")
	if options.Flag(0, "pillarenv_from_saltenv", false) {
		pillarEnv = cmp.Or(saltEnv, pillarEnv)
	}
	if saltEnv != "" {
		m.Config.Put("saltenv", jinja.Str(saltEnv))
	}
	if name := cmp.Or(t.PillarEnv, pillarEnv); name != "" {
		m.Config.Put("pillarenv", jinja.Str(name))
	}
	m.SetEnvironments(t.Environments, saltEnv)
}

// LoadPillar gives the minion its pillar, and reports whether the minion is free of errors.
func (t Tree) LoadPillar(m *render.Minion) bool {
	extra, err := parseMapping(t.Pillar)
	if err != nil {
		m.Diagnostics = append(m.Diagnostics, diag.Failure("Invalid pillar on the command line", err)...)
		return false
	}
	for _, text := range t.Secrets {
		m.Secrets.Add(text)
	}
	m.LoadPillar(t.PillarRoots, t.PillarEnvironments, jinja.Args{Named: m.Config}.Text(0, "pillarenv", ""), extra)
	return !diag.HasErrors(m.Diagnostics)
}

func parseMapping(text string) (d *jinja.Dict, err error) {
	err = jinja.Try(func() { d = jinja.AsDict(render.LoadOrdered(cmp.Or(text, "{}"))) })
	return d, err
}

// Grains returns this machine's grains, as YAML for PillarFor.
func (t Tree) Grains(ctx context.Context) string {
	h := host.NewReader()
	defer h.Close()
	return render.Dump(t.Minion(ctx, h).Grains, true, false)
}

// PillarFor renders another machine's pillar here, as YAML. Its id is the tree's, whatever its grains say.
func (t Tree) PillarFor(ctx context.Context, grains string) (pillar string, secrets []string, _ []diag.Diagnostic) {
	theirs, err := parseMapping(grains)
	if err != nil {
		return "", nil, diag.Failure("Invalid grains", err)
	}
	m := render.NewMinion(ctx, t.Roots, theirs.Put("id", jinja.Str(t.ID)), nil, nil)
	m.Config = render.ReadConfig(&m.Findings, t.ConfigDir).All
	defer m.Python.Close()
	t.chooseEnvironments(m)
	m.LoadPython(m.Roots.Dirs, false, nil)
	t.LoadPillar(m)
	return render.Dump(m.Pillar, true, false), m.SecretsInPillar(), m.Diagnostics
}
