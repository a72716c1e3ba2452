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
		if !isDir(dir) {
			problems = append(problems, fmt.Errorf("the %s %q is not a directory", what, dir))
			return dir
		}
		if absolute, err := filepath.Abs(dir); err == nil {
			return absolute
		}
		return dir
	}
	t.Roots = slices.Clone(t.Roots)
	for i, root := range t.Roots {
		t.Roots[i] = locate("file root", root)
	}
	t.PillarRoots = slices.Clone(t.PillarRoots)
	for i, root := range t.PillarRoots {
		t.PillarRoots[i] = locate("pillar root", root)
	}
	if t.ConfigDir != "" && t.ConfigDir != DefaultConfigDir {
		t.ConfigDir = locate("configuration", t.ConfigDir)
	}
	return errors.Join(problems...)
}

// WithDefaults fills in the roots that are not given from the minion's configuration, or else with Salt's own.
func (t Tree) WithDefaults() Tree {
	config := render.ReadConfig(&yaml11.Findings{}, t.ConfigDir) // Minion reports what is wrong with it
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
	m.LoadPython(t.Roots, true, config.Grains)
	return m
}

// LoadPillar gives the minion its pillar, and reports whether the minion is free of errors.
func (t Tree) LoadPillar(m *render.Minion) bool {
	extra, err := parseMapping(t.Pillar)
	if err != nil {
		m.Diagnostics = append(m.Diagnostics, diag.Failure("Invalid pillar on the command line", err)...)
		return false
	}
	m.LoadPillar(t.PillarRoots, extra)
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
func (t Tree) PillarFor(ctx context.Context, grains string) (string, []diag.Diagnostic) {
	theirs, err := parseMapping(grains)
	if err != nil {
		return "", diag.Failure("Invalid grains", err)
	}
	m := render.NewMinion(ctx, nil, theirs.Put("id", jinja.Str(t.ID)), nil, nil)
	m.Config = render.ReadConfig(&m.Findings, t.ConfigDir).All
	defer m.Python.Close()
	m.LoadPython(t.Roots, false, nil)
	t.LoadPillar(m)
	return render.Dump(m.Pillar, true, false), m.Diagnostics
}
