package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// scope is one instance of a module.
type scope struct {
	*loader
	module    *module
	call      *instance // nil for the root module
	prefix    string    // of the addresses within it
	functions *hcl.EvalContext
	inputs    map[string]input // of the root module

	cells      map[cellKey]*cell
	expansions map[*block]*expansion
	// commands are those of the types that its module defines.
	commands map[*userType]*Resource
	// resources are those within it, at any depth, that are not off.
	resources []*Resource
}

type cellKey struct {
	name    string
	purpose purpose
}

func (l *loader) newScope(m *module, call *instance) *scope {
	s := &scope{
		loader: l, module: m, call: call, functions: l.files.Functions(m.dir),
		cells: map[cellKey]*cell{}, expansions: map[*block]*expansion{},
	}
	if call != nil {
		s.prefix = call.address + "."
	}
	return s
}

// errorf is the loader's, and also points at the user's call if the fault shows in a built-in module.
func (s *scope) errorf(rng hcl.Range, summary, format string, args ...any) {
	s.report(s.blame(lang.Errorf(rng, summary, format, args...)))
}

func (s *scope) blame(diags hcl.Diagnostics) hcl.Diagnostics {
	if inner := diags[0].Subject; inner != nil && strings.HasPrefix(inner.Filename, lang.BuiltinDir) {
		for call := s.call; call != nil; call = call.scope.call {
			if rng := call.block.DefRange(); !strings.HasPrefix(rng.Filename, lang.BuiltinDir) {
				diags[0].Subject = &rng
				return lang.AlsoAt(diags, *inner)
			}
		}
	}
	return diags
}

func (s *scope) isOff() bool { return s.call != nil && s.call.off }

// named returns the value called name in this scope, computing it on first use.
func (s *scope) named(name string, p purpose, rng hcl.Range, compute func() result) result {
	c := s.cells[cellKey{name, p}]
	if c == nil {
		c = &cell{}
		s.cells[cellKey{name, p}] = c
	}
	return s.fill(c, s.prefix+name, rng, compute)
}

// passed is named, for a value that may carry references on their way to an edge argument. Only
// one that reads a resource needs evaluating again for that purpose.
func (s *scope) passed(name string, p purpose, rng hcl.Range, compute func(purpose) result) result {
	r := s.named(name, forValue, rng, func() result { return compute(forValue) })
	readsBlock := slices.ContainsFunc(r.reads, func(i *instance) bool { return !i.standsIn })
	if p == forValue || !readsBlock || r.failed {
		return r
	}
	return s.named(name, forEdges, rng, func() result { return compute(forEdges) })
}

func (s *scope) local(name string, p purpose) result {
	attr := s.module.locals[name]
	return s.passed("local."+name, p, attr.NameRange, func(p purpose) result { return s.eval(attr.Expr, nil, p) })
}

func (s *scope) output(name string) result {
	b := s.module.outputs[name]
	return s.named("output."+name, forValue, b.DefRange(), func() result {
		attr := b.Body.Attributes["value"]
		if attr == nil {
			return failure() // reported when the module was read
		}
		r := s.eval(attr.Expr, nil, forValue)
		var sensitive bool
		switch setting(s, b.Body.Attributes["sensitive"], nil, &sensitive).status {
		case failed:
			return failure()
		case unknown:
			return s.unknowable(s.prefix + "output." + name)
		}
		if sensitive {
			r.value = s.secrets.Mark(r.value)
		}
		return r
	})
}

// setting decodes an argument that must be known at load into *target. attr may be nil.
func setting[T any](s *scope, attr *hclsyntax.Attribute, self *instance, target *T) shape {
	if attr == nil {
		return shape{}
	}
	r := s.eval(attr.Expr, self, forValue)
	switch r.status() {
	case failed:
		return shape{status: failed}
	case unknown:
		return shape{status: s.tooLate(attr.Name, attr.Expr.Range(), r)}
	}
	v, _ := r.value.UnmarkDeep()
	if err := resource.DecodeInto(target, v); err != nil {
		s.errorf(attr.Expr.Range(), "Invalid "+attr.Name, "%s", diag.Sentence(err))
		return shape{status: failed}
	}
	return shape{reads: r.reads}
}

// origin says where the values of this scope come from.
func (s *scope) origin(sensitive bool) resource.Origin {
	return resource.Origin{
		Files: s.Files, Dir: s.module.dir, WorkDir: s.module.workDir(), Sensitive: sensitive, Render: s.render, IsPrivate: s.isPrivate,
		Travel: s.Travel,
	}
}

func (s *scope) render(path string, vars cty.Value) (cty.Value, error) {
	return s.files.Render(s.module.dir, path, vars)
}

func (s *scope) isPrivate(path string) bool { return s.files.IsPrivate(s.module.dir, path) }

// checkValues evaluates every variable, local and output, so that an unused one is checked too.
func (s *scope) checkValues() {
	for _, name := range slices.Sorted(maps.Keys(s.module.variables)) {
		s.variable(name, forValue)
	}
	for _, name := range slices.Sorted(maps.Keys(s.module.locals)) {
		if !s.isUnneeded(s.module.locals[name]) {
			s.local(name, forValue)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.module.outputs)) {
		if s.call == nil || !s.isUnneeded(s.module.outputs[name].Body.Attributes["value"]) {
			s.output(name)
		}
	}
	for _, t := range s.module.defines {
		s.commandsOf(t).decode()
	}
}

// Outputs evaluates the root module's outputs with what is known by now.
func (c *Config) Outputs() (map[string]cty.Value, error) {
	values := map[string]cty.Value{}
	err := c.loader.later(func() {
		for name := range c.root.module.outputs {
			values[name] = c.root.output(name).value
		}
	})
	if errors.Is(err, errEvaluationStopped) {
		return nil, err
	}
	return values, err
}
