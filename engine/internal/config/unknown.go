package config

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// States can be checked for a machine that we cannot see. Its facts and its files are then unknown
// values. Whatever depends on one reads the loader's `elsewhere`, and is passed over in silence
// where a value that waits for a resource would be an error.

// guess marks a value that is unknown although it waits for no resource.
func (l *loader) guess(r result) result {
	if l.Elsewhere != nil && !r.failed && !r.value.IsWhollyKnown() && waitsFor(r.reads) == "" {
		r.reads = union(r.reads, []*instance{l.elsewhere})
	}
	return r
}

func (l *loader) guessed(r result) bool {
	return l.Elsewhere != nil && slices.Contains(r.reads, l.elsewhere)
}

// Variables lists the names of the root module's variables.
func (c *Config) Variables() []string { return slices.Sorted(maps.Keys(c.root.module.variables)) }

// CheckInputs checks other values for the root module's variables, and loads nothing more.
func (c *Config) CheckInputs(inputs Inputs) hcl.Diagnostics {
	l := c.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	l.diags, l.Inputs = nil, inputs
	s := l.newScope(c.root.module, nil)
	s.inputs = l.readInputs(s.module)
	for _, name := range c.Variables() {
		s.variable(name, forValue)
	}
	return l.diags
}

// groups is fact.groups.
func (l *loader) groups() cty.Value {
	names := make([]cty.Value, len(l.Inputs.Groups))
	for i, name := range l.Inputs.Groups {
		names[i] = cty.StringVal(name)
	}
	if len(names) == 0 {
		return cty.ListValEmpty(cty.String)
	}
	return cty.ListVal(names)
}
