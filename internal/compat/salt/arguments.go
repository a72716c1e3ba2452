package salt

import (
	"fmt"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

func isEmpty(n *yaml11.Node) bool {
	return !n.Given() || ((n.Text == "" || n.Text == "None") && len(n.Items)+len(n.Pairs) == 0)
}

// arg returns the first of some arguments that is given. Jinja prints a missing value as None, which counts as none.
func (s *state) arg(names ...string) *yaml11.Node {
	if n := s.args.Get(names...); n.Given() && (n.Kind != yaml11.String || n.Text != "None") {
		return n
	}
	return nil
}

func (s *state) text(names ...string) string { return s.arg(names...).Str() }

func (s *state) flag(name string, otherwise bool) bool { return s.arg(name).Flag(otherwise) }

// quoted, number and boolean return an argument's value, or none if it is not given.
func (s *state) quoted(names ...string) hcl.Expr { return hcl.Text(s.text(names...)) }

func (s *state) number(name string) hcl.Expr {
	return hcl.When(s.text(name) != "", hcl.Int(s.arg(name).Number(0)))
}

func (s *state) boolean(name string) hcl.Expr {
	return hcl.When(s.arg(name).Given(), hcl.Bool(s.flag(name, false)))
}

// ifTrue returns true if any of some flags is set, and otherwise no value. It reads all of them.
func (s *state) ifTrue(names ...string) (value hcl.Expr) {
	for _, name := range names {
		if s.flag(name, false) {
			value = "true"
		}
	}
	return value
}

// ifFalse returns false if a flag that is true by default has been turned off, and otherwise no value.
func (s *state) ifFalse(name string) hcl.Expr { return hcl.When(!s.flag(name, true), "false") }

// words returns the items of an argument that is a list, or a text with commas or spaces.
func (s *state) words(name string) []string {
	text := strings.Join(s.arg(name).Strs(), " ")
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

// ignore accepts arguments, given with spaces between them, that make no difference to the machine.
func (s *state) ignore(names string) {
	for name := range strings.FieldsSeq(names) {
		s.args.Get(name).Take()
	}
}

// requireDefault refuses a flag unless it has the given value, which is Salt's default.
func (s *state) requireDefault(name string, value bool) {
	if s.flag(name, value) != value {
		s.Refuse(s.arg(name).Place, fmt.Sprintf("%s: %t for %s.%s", name, !value, s.module, s.function), "")
	}
}

// refuseOnly ends the function of a state that takes any argument in Salt. It refuses those of the given ones that
// the state has, which Salt acts on and the translation does not. Any other that has not been read does nothing.
func (s *state) refuseOnly(names string) {
	for name := range strings.FieldsSeq(names) {
		if value := s.args.Get(name).Take(); !isEmpty(value) {
			s.Refuse(value.Place, "The argument "+name+" of "+s.fullName(), "")
		}
	}
	s.idle = true
}

// reportUnread refuses an argument that the translation has not used, unless Salt would do nothing with it either.
func (s *state) reportUnread(value *yaml11.Node, suggestion string) {
	suggestion = strings.TrimSpace(suggestion)
	withoutUnderscores := strings.ReplaceAll(value.Path, "_", "")
	switch {
	case isEmpty(value) || strings.HasPrefix(value.Path, "win_"):
	case strings.Contains(suggestion, `"`+withoutUnderscores+`"`): // as make_dirs for makedirs
		s.Add(diag.Warning, value.Place, value.Path+" does nothing, as in Salt", suggestion)
	case s.isTemplateVariable(value.Path):
		if suggestion != "" {
			s.Add(diag.Warning, value.Place, value.Path+" is only a variable of the template", suggestion)
		}
	case s.idle && !strings.ContainsAny(value.Path, ".["):
		s.Add(diag.Warning, value.Place, value.Path+" does nothing for "+s.fullName()+", as in Salt", suggestion)
	default:
		name := value.Path[strings.LastIndexByte(value.Path, '.')+1:]
		s.Refuse(value.Place, "The argument "+name+" of "+s.fullName(), suggestion)
	}
}
