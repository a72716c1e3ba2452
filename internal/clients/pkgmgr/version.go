package pkgmgr

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	validName = lazy.Regexp(`^[A-Za-z0-9_][A-Za-z0-9+._-]*(:[a-z0-9-]+|\([\w:./+-]+\))?$|^@\^?\w[\w .:/+&()-]*$`)
	validTerm = lazy.Regexp(`^(<=|>=|<<|>>|==|!=|<|>|=)?\s*([A-Za-z0-9*][A-Za-z0-9.+~^_:*-]*)$`)
)

// CheckName refuses a name that a package manager could take for an option, a pattern or a file.
func CheckName(name string) error {
	if !validName().MatchString(name) || strings.HasSuffix(name, "-") || strings.HasSuffix(name, "_") {
		return fmt.Errorf("%q is not a package's name; versions go in version, files in source, and several names in names", name)
	}
	return nil
}

// Pin is the versions that are acceptable: all of its terms must hold. The zero Pin takes any.
type Pin struct {
	text  string
	terms []term
}

type term struct{ operator, version string }

// ParsePin reads an exact version, one with * wildcards, or comparisons such as ">= 1.2, < 2".
func ParsePin(text string) (Pin, error) {
	pin := Pin{text: text}
	if text == "latest" {
		return pin, errors.New(`for the newest version, write ensure = "latest"`)
	}
	for part := range strings.SplitSeq(text, ",") {
		match := validTerm().FindStringSubmatch(strings.TrimSpace(part))
		if match == nil || (strings.Contains(match[2], "*") && strings.ContainsAny(match[1], "<>")) {
			return pin, errors.New(`a version is exact ("1.2-1"), has a wildcard ("1.2.*"), or is a range (">= 1.2, < 2")`)
		}
		pin.terms = append(pin.terms, term{operator: match[1], version: match[2]})
	}
	return pin, nil
}

// String returns the pin as it was written.
func (p Pin) String() string { return p.text }

func (p Pin) isZero() bool { return p.terms == nil }

// allows reports whether a version meets every term.
func (p Pin) allows(version string, compare func(a, b string) int) bool {
	for _, t := range p.terms {
		if !t.allows(version, compare) {
			return false
		}
	}
	return true
}

// allows compares only the parts that the term has: one with no epoch or no revision takes any.
func (t term) allows(version string, compare func(a, b string) int) bool {
	if !strings.Contains(t.version, ":") {
		version = withoutEpoch(version)
	} else if !strings.Contains(version, ":") {
		version = "0:" + version
	}
	if strings.Contains(t.version, "*") {
		matches, _ := path.Match(t.version, version) // * is the only special character that a term can hold
		if t.operator == "!=" {
			return !matches
		}
		return matches
	}
	if strings.Count(t.version, "-") < strings.Count(version, "-") { // the term has no revision
		version = version[:strings.LastIndexByte(version, '-')]
	}
	order := compare(version, t.version)
	switch t.operator {
	case "<", "<<":
		return order < 0
	case "<=":
		return order <= 0
	case ">", ">>":
		return order > 0
	case ">=":
		return order >= 0
	case "!=":
		return order != 0
	}
	return order == 0
}

func withoutEpoch(version string) string {
	if _, rest, hasEpoch := strings.Cut(version, ":"); hasEpoch {
		return rest
	}
	return version
}

// Allows reports whether a version meets a pin, as this manager compares versions.
func (m *Manager) Allows(pin Pin, version string) bool { return pin.allows(version, m.compare) }
