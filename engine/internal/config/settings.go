package config

import (
	"cmp"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// The arguments of the trueup block.
const (
	stateDirArg        = "state_dir"
	orderArg           = "order"
	requiredVersionArg = "required_version"
	nameArg            = "name"
	pruneArg           = "prune"
)

// stateDir returns the absolute path of the module's state_dir, or "".
func (s *scope) stateDir() (dir string, isUnknown bool) {
	if s.module.settings == nil {
		return "", false
	}
	read := setting(s, s.module.settings.Body.Attributes[stateDirArg], nil, &dir)
	if dir == "" {
		return "", read.status != known
	}
	return lang.Abs(s.module.dir, dir), false
}

// stateDirIsPlain reports whether the module's state_dir, which it must have, is an absolute path as it is written.
func (s *scope) stateDirIsPlain() bool {
	v, diags := s.module.settings.Body.Attributes[stateDirArg].Expr.Value(nil)
	return !diags.HasErrors() && v.Type() == cty.String && strings.HasPrefix(v.AsString(), "/")
}

// ordersAsSalt reports whether the module has order = "salt".
func (s *scope) ordersAsSalt() bool {
	if s.module.settings == nil || s.module.settings.Body.Attributes[orderArg] == nil {
		return false
	}
	order, _ := s.literal(s.module.settings, orderArg, "salt")
	if order != "salt" {
		s.errorf(s.module.settings.Body.Attributes[orderArg].Expr.Range(), "Invalid order", `It can only be "salt".`)
	}
	return true
}

var setName = lazy.Regexp(`^[\pL\pN][\pL\pN ._@+-]*$`)

// identity returns the module's name, or "", and whether it prunes. A name that is given wins.
func (s *scope) identity(given string) (name string, prunes bool) {
	if s.module.settings == nil {
		return given, false
	}
	attrs := s.module.settings.Body.Attributes
	// A name that depended on a value could turn into another set's.
	name, isLiteral := s.literal(s.module.settings, nameArg, "site")
	if isLiteral && attrs[nameArg] != nil && !setName().MatchString(name) {
		s.errorf(attrs[nameArg].Expr.Range(), "Invalid name", "It starts with a letter or a digit, and has only those, spaces and ._@+-.")
	}
	setting(s, attrs[pruneArg], nil, &prunes)
	if attrs[pruneArg] != nil && attrs[nameArg] == nil && prunes && given == "" {
		s.errorf(attrs[pruneArg].NameRange, "prune needs a name",
			`Without one, other states in the same place would be taken for these. Add name = "…", with a name that no other project has.`)
	}
	return cmp.Or(given, name), prunes
}
