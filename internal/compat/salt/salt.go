// Package salt translates a tree of Salt states to HCL, and words a run's report as Salt would.
package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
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
	// Pillar is YAML that goes on top of what the roots have.
	Pillar   string `json:"pillar,omitempty"`
	Failhard bool   `json:"failhard,omitempty"`
}

// Locate makes its paths whole, and fails for one that is no directory.
func (t *Tree) Locate() (err error) {
	whole := func(what string, dir *string) {
		if info, statErr := os.Stat(*dir); statErr != nil || !info.IsDir() {
			err = errors.Join(err, fmt.Errorf("the %s %q is not a directory", what, *dir))
		} else if abs, absErr := filepath.Abs(*dir); absErr == nil {
			*dir = abs
		}
	}
	t.Roots = slices.Clone(t.Roots)
	t.PillarRoots = slices.Clone(t.PillarRoots)
	for i := range t.Roots {
		whole("file root", &t.Roots[i])
	}
	for i := range t.PillarRoots {
		whole("pillar root", &t.PillarRoots[i])
	}
	if t.ConfigDir != "" && t.ConfigDir != DefaultConfigDir {
		whole("configuration", &t.ConfigDir)
	}
	return err
}

// WithDefaults fills in the roots that are not given from the minion's configuration, or else with Salt's own.
func (t Tree) WithDefaults() Tree {
	config := render.ReadConfig(&render.NewMinion(context.Background(), nil, nil, nil, nil).Findings, t.ConfigDir)
	choose := func(given, configured []string, usual string) []string {
		if given != nil {
			return given
		}
		if _, err := os.Stat(usual); configured == nil && err == nil {
			return []string{usual}
		}
		return configured
	}
	t.Roots, t.PillarRoots = choose(t.Roots, config.Roots, "/srv/salt"), choose(t.PillarRoots, config.PillarRoots, "/srv/pillar")
	return t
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
	return m
}

// LoadPillar gives the minion its pillar, and reports whether that has gone well.
func (t Tree) LoadPillar(m *render.Minion) bool {
	if extra, err := mapping(t.Pillar); err != nil {
		m.Diagnostics = append(m.Diagnostics, diag.Failure("Invalid pillar on the command line", err)...)
	} else {
		m.LoadPillar(t.PillarRoots, extra)
	}
	return !diag.HasErrors(m.Diagnostics)
}

func mapping(text string) (d *jinja.Dict, err error) {
	err = jinja.Try(func() { d = jinja.AsDict(render.Load(cmp.Or(text, "{}"))) })
	return d, err
}

// Grains returns this machine's, as YAML for PillarFor.
func (t Tree) Grains(ctx context.Context) string {
	h := host.NewReader()
	defer h.Close()
	return render.Dump(t.Minion(ctx, h).Grains, true, false)
}

// PillarFor renders another machine's pillar here, as YAML. Its id is the tree's, whatever its grains say.
func (t Tree) PillarFor(ctx context.Context, grains string) (string, []diag.Diagnostic) {
	theirs, err := mapping(grains)
	if err != nil {
		return "", diag.Failure("Invalid grains", err)
	}
	m := render.NewMinion(ctx, nil, theirs.Put("id", jinja.Str(t.ID)), nil, nil)
	m.Config = render.ReadConfig(&m.Findings, t.ConfigDir).All
	t.LoadPillar(m)
	return render.Dump(m.Pillar, true, false), m.Diagnostics
}
