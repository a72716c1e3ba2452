package config

import (
	"trueup/internal/lang"
)

// The arguments of the trueup block.
const (
	stateDirArg        = "state_dir"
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
