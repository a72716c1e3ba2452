package config

import (
	"trueup/internal/lang"
)

// The arguments of the trueup block.
const (
	stateDirArg        = "state_dir"
	orderArg           = "order"
	requiredVersionArg = "required_version"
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
