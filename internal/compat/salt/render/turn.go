package render

import (
	"context"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

// Look must be called by each function or filter whose answer depends on the machine as it is now. A
// state whose template calls it is worked out in its turn, so that it sees what earlier states have made.
func (m *Minion) Look() {
	if m.OnLook != nil {
		m.OnLook()
	}
}

// looking has functions call Look first.
func (m *Minion) looking(functions map[string]jinja.Func) map[string]jinja.Func {
	for name, f := range functions {
		functions[name] = func(a jinja.Args) jinja.Value {
			m.Look()
			return f(a)
		}
	}
	return functions
}

// Enter has the minion use the context and the machine of a run, and returns how to end that.
func (m *Minion) Enter(ctx context.Context, h *host.Reader) (leave func()) {
	formerContext := m.ctx
	formerHost := m.Host
	m.ctx = ctx
	m.Host = h
	m.Python.sharedBy = nil
	return func() {
		m.ctx = formerContext
		m.Host = formerHost
	}
}

// Context returns that of the rendering, or of the turn that is being taken.
func (m *Minion) Context() context.Context { return m.ctx }

// Has reports whether there is an execution function of some name.
func (m *Minion) Has(name string) bool { return m.provided()[name] != nil }

// Provide adds execution functions, or puts them in the place of others.
func (m *Minion) Provide(functions map[string]jinja.Func) {
	m.environment()
	for name, f := range functions {
		m.addFunction(name, f)
	}
}

func (m *Minion) provided() map[string]jinja.Func {
	m.environment()
	return m.byName
}

// Invoke calls an execution function. Unlike Call, it fails as a template does.
func (m *Minion) Invoke(name string, args jinja.Args) jinja.Value {
	if !m.Has(name) {
		jinja.Fail("the function %s is not supported", name)
	}
	return m.byName[name](args)
}
