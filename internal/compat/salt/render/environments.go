package render

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
)

// Base is the environment of whatever names no other.
const Base = "base"

// anyEnvironment stands in the configuration for every environment that has no roots of its own.
const anyEnvironment = "__env__"

// Environment is a named set of roots. Its JSON is a stored format.
type Environment struct {
	Name string   `json:"name"`
	Dirs []string `json:"dirs"`
}

// IsTemplate reports whether a root has a place for the name of the environment, and so is no directory itself.
func IsTemplate(root string) bool { return strings.Contains(root, anyEnvironment) }

// SetEnvironments gives the minion the environments besides base. only, unless empty, is the one that a run is held to.
func (m *Minion) SetEnvironments(others []Environment, only string) {
	m.Roots.others = others
	m.only = only
	m.Roots = m.Roots.In(cmp.Or(only, Base))
}

// In returns the roots of an environment, which are none if there is no such one. "" is the present one.
func (r Roots) In(environment string) Roots {
	if environment == "" || environment == r.Environment() {
		return r
	}
	r.environment = environment
	r.Dirs = nil
	all := append([]Environment{{Name: Base, Dirs: r.base}}, r.others...)
	for _, name := range []string{environment, anyEnvironment} {
		if i := slices.IndexFunc(all, func(e Environment) bool { return e.Name == name && e.Dirs != nil }); i >= 0 {
			for _, dir := range all[i].Dirs {
				r.Dirs = append(r.Dirs, strings.ReplaceAll(dir, anyEnvironment, environment))
			}
			break
		}
	}
	return r
}

// Environment names the one that the roots are of.
func (r Roots) Environment() string { return cmp.Or(r.environment, Base) }

// environments names all that have roots, with base first.
func (r Roots) environments() []string {
	names := []string{Base}
	for _, e := range r.others {
		if e.Name != anyEnvironment {
			names = append(names, e.Name)
		}
	}
	return names
}

// environmentMark starts the first part of a name that is in an environment of its own, as in saltenv=dev/motd.
const environmentMark = "saltenv="

// NameOf returns the name within the roots for what follows salt:// in a URL, which may end in ?saltenv=NAME.
func NameOf(location string) string {
	name, environment, _ := strings.Cut(location, "?"+environmentMark)
	name = cleanName(name)
	if environment == "" {
		return name
	}
	return environmentMark + environment + "/" + name
}

// splitName returns the environment that a name is marked with, or "", and the rest.
func splitName(name string) (environment, rest string) {
	marked, isMarked := strings.CutPrefix(name, environmentMark)
	if !isMarked {
		return "", name
	}
	environment, rest, _ = strings.Cut(marked, "/")
	return environment, rest
}

// In has the minion find its files in an environment, and returns how to end that.
func (m *Minion) In(environment string) (leave func()) {
	former := m.Roots
	m.Roots = m.Roots.In(environment)
	m.environment()
	return func() {
		m.Roots = former
		m.environment()
	}
}

// inEnvironment has a function look in the environment that its argument saltenv names, if that is given.
func (m *Minion) inEnvironment(position int, f jinja.Func) jinja.Func {
	return func(a jinja.Args) jinja.Value {
		defer m.In(a.Text(position, "saltenv", ""))()
		return f(a)
	}
}
