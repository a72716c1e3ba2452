package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// variable is a variable block, or a type's argument block.
type variable struct {
	*hclsyntax.Block
	typ       cty.Type
	defaults  *typeexpr.Defaults
	sensitive bool
	nullable  bool
	fallback  *input // its default
	// label and identity are for a type's argument.
	label, identity bool
}

// words returns what messages call the variable, and the summary of one about a value that it does not take.
func (v *variable) words() (name, invalid string) {
	if v.Type == "argument" {
		return v.Labels[0], "Invalid " + v.Labels[0]
	}
	return "var." + v.Labels[0], "Invalid value for a variable"
}

// impliedType returns the declared type, or else that of the default.
func (v *variable) impliedType() cty.Type {
	if v.typ != cty.DynamicPseudoType || v.fallback == nil || v.fallback.failed {
		return v.typ
	}
	return v.fallback.value.Type()
}

// input is a value given to a variable, and where.
type input struct {
	result
	rng hcl.Range
	// literal is how the value was written, where that is known.
	literal string
	// origin names an input that has no place in a file.
	origin string
}

// parseVariable reads a block that takes what a variable does, and the arguments in more.
func (l *loader) parseVariable(m *module, b *hclsyntax.Block, more ...string) *variable {
	v := &variable{Block: b, typ: cty.DynamicPseudoType, nullable: true}
	attrs := b.Body.Attributes
	if !isIdentifier(b.Labels[0]) {
		l.errorf(b.LabelRanges[0], "Invalid "+b.Type+" name", "A name has letters, digits, _ and -, and does not start with a digit.")
	}
	owner := "a variable"
	if m.ofType {
		owner = "a type's argument"
	}
	l.checkArgs(&hclsyntax.Body{Attributes: attrs}, owner, append(more, "type", "default", "description", "sensitive", "nullable"))
	for _, rule := range b.Body.Blocks {
		if rule.Type != "validation" {
			l.errorf(rule.TypeRange, "Unexpected block", "Only validation blocks can stand in %s.", owner)
			continue
		}
		l.checkArgs(rule.Body, "a validation", []string{"condition", "error_message"})
		l.require(rule, "condition")
		l.require(rule, "error_message")
	}

	l.flag(m, b, "sensitive", &v.sensitive)
	l.flag(m, b, "nullable", &v.nullable)
	if attr := attrs["type"]; attr != nil {
		v.typ, v.defaults = l.typeConstraint(attr)
	}
	if attr := attrs["default"]; attr != nil {
		v.fallback = &input{result: l.constant(m, attr), rng: attr.Expr.Range(), literal: l.files.Text(attr.Expr.Range())}
		v.fallback.result = l.conform(v, *v.fallback)
	}
	return v
}

// constant evaluates an argument that may call functions, and name nothing.
func (l *loader) constant(m *module, attr *hclsyntax.Attribute) result {
	value, diags := lang.Evaluate(attr.Expr, l.files.Functions(m.dir))
	l.report(diags)
	if diags.HasErrors() {
		return failure()
	}
	return valueOf(value)
}

// flag decodes a block's constant that is true or false, if it has it.
func (l *loader) flag(m *module, b *hclsyntax.Block, name string, target *bool) {
	if attr := b.Body.Attributes[name]; attr != nil {
		if r := l.constant(m, attr); !r.failed && resource.DecodeInto(target, r.value) != nil {
			l.errorf(attr.Expr.Range(), "Invalid "+name, "It must be true or false.")
		}
	}
}

// typeConstraint reads a type. One with a fault takes any value.
func (l *loader) typeConstraint(attr *hclsyntax.Attribute) (cty.Type, *typeexpr.Defaults) {
	typ, defaults, diags := typeexpr.TypeConstraintWithDefaults(attr.Expr)
	l.report(diags)
	if diags.HasErrors() {
		return cty.DynamicPseudoType, nil
	}
	return typ, defaults
}

// conform converts an input to its variable's type, and marks it if the variable is sensitive.
func (l *loader) conform(v *variable, in input) result {
	if in.failed {
		return failure()
	}
	// Each call of a module may be given the same large value.
	converted := l.files.Memo.Derive(fmt.Sprintf("conform %p", v), in.value, func() cty.Value { return l.convertInput(v, in) })
	if converted.Type() == cty.NilType {
		return failure()
	}
	return result{value: converted, reads: in.reads}
}

// convertInput returns cty.NilVal once it has reported an error.
func (l *loader) convertInput(v *variable, in input) cty.Value {
	value := in.value
	if v.sensitive {
		l.secrets.Mark(value) // before anything can go wrong and quote it
	}
	if v.defaults != nil && !value.IsNull() {
		value = l.files.Memo.ApplyDefaults(v.defaults, value)
	}
	converted, err := l.files.Memo.Convert(value, v.typ)
	if err == nil {
		err = checkConversion(value, v.typ, "", in.literal)
	}
	if err != nil {
		problem := err.Error()
		if v.sensitive || lang.IsSensitive(value) {
			problem = "it is not a valid " + typeexpr.TypeString(v.typ)
		}
		name, invalid := v.words()
		l.errorf(in.rng, invalid, "%s%s: %s.", in.origin, name, strings.TrimSuffix(problem, "?"))
		return cty.NilVal
	}
	if v.sensitive && (v.Type == "variable" || !converted.IsNull()) {
		return l.secrets.Mark(converted)
	}
	return converted
}

// checkConversion refuses what cty would convert with silent loss: an attribute that the type does
// not have, and a number such as 1.10 where a string is wanted.
func checkConversion(v cty.Value, want cty.Type, at, literal string) error {
	v, _ = v.Unmark()
	if !v.IsKnown() || v.IsNull() {
		return nil
	}
	if v.Type() == cty.Number && want == cty.String {
		if !v.AsBigFloat().IsInt() || (strings.Contains(literal, ".") && strings.Trim(literal, "0123456789.") == "") {
			return errors.New(at + "put this number in quotes; as a number, 1.10 would become 1.1")
		}
	}
	if !lang.IsMapping(v) && !lang.IsSequence(v) {
		return nil
	}
	for key, item := range v.Elements() {
		inner := cty.DynamicPseudoType
		where := at
		switch {
		case want.IsCollectionType():
			inner = want.ElementType()
		case want.IsObjectType():
			name := key.AsString()
			if !want.HasAttribute(name) {
				var names []string
				for known := range want.AttributeTypes() {
					names = append(names, known)
				}
				return errors.New(strings.TrimSuffix(at+diag.NotAmong("there is no attribute", name, slices.Values(names)), "."))
			}
			inner = want.AttributeType(name)
			where = fmt.Sprintf("%s%s: ", at, name)
		}
		if inner != cty.DynamicPseudoType {
			if err := checkConversion(item, inner, where, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// given finds the input for a variable: the call's argument, or for the root module the user's value.
func (s *scope) given(name string, p purpose) (input, bool) {
	if s.call == nil {
		in, ok := s.inputs[name]
		return in, ok
	}
	attr := s.call.block.attr(name)
	if name == string(Watch) && !s.call.switchesWatch() {
		attr = nil
	}
	in := input{result: valueOf(cty.NullVal(cty.DynamicPseudoType))}
	if attr != nil {
		in = input{result: s.call.scope.eval(attr.Expr, s.call, p), rng: attr.Expr.Range()}
	}
	if s.module.variables[name].label && in.value.IsNull() {
		return s.call.labelInput(), true
	}
	if attr == nil {
		return input{}, false
	}
	if in.value.Type() == cty.Number {
		in.literal = s.files.Text(in.rng)
	}
	return in, true
}

func (s *scope) variable(name string, p purpose) result {
	v := s.module.variables[name]
	// A validation reads the variable, so the bare value has a cell of its own.
	bare := s.passed("var."+name, p, v.DefRange(), func(p purpose) result {
		in, ok := s.given(name, p)
		switch {
		case ok && p == forEdges: // it may hold handles, which no type describes
			if v.defaults != nil {
				in.value = v.defaults.Apply(in.value)
			}
			return in.result
		case ok && (v.nullable || !in.value.IsNull()):
			return s.conform(v, in)
		case v.fallback != nil:
			return v.fallback.result
		case s.module.ofType && ok:
			s.errorf(in.rng, "Invalid "+name, "It is required, so it cannot be null.")
		case s.module.ofType:
			return s.call.lacks(v)
		case s.module.isLibrary:
			s.errorf(v.DefRange(), "No value for a variable", "A type's commands use var.%s, which needs a default, since a types block sets no variable.", name)
		case s.call == nil:
			s.errorf(v.DefRange(), "No value for a variable",
				"var.%s has no default. Give it with --var %s=VALUE, a --var-file, an inventory or TRUEUP_VAR_%s.", name, name, name)
		default:
			s.errorf(s.call.block.DefRange(), "Missing argument", "This module needs the argument %q.", name)
		}
		return failure()
	})
	if s.module.ofType && bare.value.IsNull() { // an argument that is left alone has nothing to check
		return bare
	}
	validated := "validation of var." + name
	if c := s.cells[cellKey{validated, forValue}]; bare.failed || p == forEdges || len(v.Body.Blocks) == 0 || (c != nil && c.busy) {
		return bare
	}
	verdict := s.named(validated, forValue, v.DefRange(), func() result { return s.validate(v) })
	if verdict.failed {
		return failure()
	}
	return bare
}

// validate checks a variable's rules. The result is unknown while a rule cannot yet be decided.
func (s *scope) validate(v *variable) result {
	worst := known
	for _, rule := range v.Body.Blocks {
		condition := rule.Body.Attributes["condition"]
		message := rule.Body.Attributes["error_message"]
		if condition != nil && message != nil { // or else that has been reported
			worst = max(worst, s.checkRule(v, condition.Expr, message.Expr))
		}
	}
	switch worst {
	case failed:
		return failure()
	case unknown:
		return valueOf(cty.UnknownVal(cty.Bool))
	}
	return valueOf(cty.True)
}

func (s *scope) checkRule(v *variable, condition, message hclsyntax.Expression) status {
	r := s.eval(condition, nil, forValue)
	if r.failed {
		return failed
	}
	holds, _ := r.value.UnmarkDeep()
	holds, err := convert.Convert(holds, cty.Bool)
	switch {
	case err != nil || holds.IsNull():
		s.errorf(condition.Range(), "Invalid condition", "A condition must be true or false.")
		return failed
	case !holds.IsKnown():
		return unknown
	case holds.True():
		return known
	}
	text := "It breaks a validation rule, whose message is hidden because it is sensitive."
	if m := s.eval(message, nil, forValue).value; !lang.IsSensitive(m) && m.IsKnown() {
		_ = resource.DecodeInto(&text, m) // a message that is no string leaves the general one
	}
	in, _ := s.given(v.Labels[0], forValue)
	name, invalid := v.words()
	diags := lang.Errorf(condition.Range(), invalid, "%s%s: %s", in.origin, name, text)
	if in.rng.Filename != "" {
		diags = lang.AlsoAt(diags, condition.Range())
		diags[0].Subject = &in.rng
	}
	s.report(s.blame(diags))
	return failed
}
