package systemd

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/lang/lazy"
)

// unitDirs are where administrators and packages put unit files, strongest first.
var unitDirs = []string{
	"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

var unitTypes = []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".swap", ".target", ".slice", ".scope"}

var validName = lazy.Regexp(`^[A-Za-z0-9:_.\\-]+(@[A-Za-z0-9:_.\\@-]*)?\.[a-z]+$`)

// FullName adds .service to a name that has no type.
func FullName(name string) string {
	if slices.Contains(unitTypes, filepath.Ext(name)) {
		return name
	}
	return name + ".service"
}

// CheckName refuses what cannot be the full name of a unit.
func CheckName(name string) error {
	if len(name) > 255 || !validName().MatchString(name) {
		return errors.New(`a unit's name has only letters, digits and : _ . \ - @; systemd-escape converts other text`)
	}
	return nil
}

// IsTemplate reports whether name is one like getty@.service, which has no instance.
func IsTemplate(name string) bool { return strings.Contains(name, "@") && Template(name) == name }

// Template returns the name of the file that defines a unit: getty@.service for getty@tty1.service.
func Template(name string) string {
	if prefix, _, ok := strings.Cut(name, "@"); ok {
		return prefix + "@" + filepath.Ext(name)
	}
	return name
}

// Stem returns a name without its instance and type.
func Stem(name string) string {
	stem, _, _ := strings.Cut(strings.TrimSuffix(name, filepath.Ext(name)), "@")
	return stem
}

// UnitOf tells which unit a path configures, if any, and whether as a drop-in.
func UnitOf(path string) (unit string, dropIn, ok bool) {
	dir := filepath.Dir(path)
	name := filepath.Base(path)
	if slices.Contains(unitDirs, dir) && slices.Contains(unitTypes, filepath.Ext(name)) {
		return name, false, true
	}
	if unit, ok := strings.CutSuffix(filepath.Base(dir), ".d"); ok && slices.Contains(unitDirs, filepath.Dir(dir)) {
		return unit, true, true
	}
	return "", false, false
}

// Quote returns text as one word of a unit's setting, in which no specifier is expanded.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(text) + `"`
}
