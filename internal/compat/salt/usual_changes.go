package salt

import (
	"strings"

	"trueup/internal/compat/jinja"
)

// usualChanges returns the `changes` of a module that always reports the same when it has changed something, or nil.
func (s *state) usualChanges() *jinja.Dict {
	changes := &jinja.Dict{}
	family, _, _ := strings.Cut(s.module, "_")
	name := jinja.Str(s.name)
	switch {
	case family == "iptables":
		return changes.Put("locale", name)
	case family == "apache" && s.function == "enabled":
		return changes.Put("old", jinja.None).Put("new", name)
	case family == "apache":
		return changes.Put("old", name).Put("new", jinja.None)
	case (family == "postgres" || family == "mysql") && s.removes():
		return changes.Set(name, jinja.Str("Absent"))
	case family == "postgres" || family == "mysql":
		return changes.Set(name, jinja.Str("Present"))
	case (family == "pip" || family == "gem" || family == "npm") && strings.Contains(s.function, "remove"):
		return changes.Set(name, jinja.Str("Removed"))
	case family == "gem":
		return changes.Set(name, jinja.Str("Installed"))
	case s.fullName() == "npm.installed":
		return changes.Put("old", jinja.NewList()).Put("new", jinja.Strs(s.npmPackages()...))
	case s.fullName() == "npm.bootstrap":
		return changes.Set(name, jinja.Str("Bootstrapped"))
	}
	return nil
}
