package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/usertype"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// reservedNames are the blocks of the language and the roots of its references, which no type can be called.
var reservedNames = []string{"variable", "locals", "output", "module", "trueup", "type", "types", "test", "var", "local", "fact", "path", "each"}

// userType is a type block. It is read once, however many modules see it.
type userType struct {
	*hclsyntax.Block
	def  *usertype.Definition
	kind *resource.Type
	// home is the module that it is written in, whose values its commands may use.
	home *module
	// arguments has a variable for each argument. A block of the type is evaluated as a call of it.
	arguments *module
	// commands is the type block, seen as a resource whose arguments are its commands.
	commands *block
}

// typeBlock returns the type that a block defines, or nil once it has reported why there is none.
func (l *loader) typeBlock(m *module, b *hclsyntax.Block) *userType {
	if !l.checkLabels(b, 1) {
		return nil
	}
	if known := l.userTypes[b.TypeRange]; known != nil {
		return known
	}
	name := b.Labels[0]
	if !isIdentifier(name) || slices.Contains(reservedNames, name) {
		l.errorf(b.LabelRanges[0], "Invalid type name", "A name has letters, digits, _ and -, does not start with a digit, and is none of %s.",
			strings.Join(reservedNames, ", "))
		return nil
	}
	attrs := b.Body.Attributes
	t := &userType{
		Block: b, home: m, arguments: newModule(m.dir), commands: &block{Block: b, kind: usertype.CommandsType()},
		def: &usertype.Definition{Name: name, Removes: attrs["remove"] != nil, Refreshes: attrs["refresh"] != nil},
	}
	t.arguments.ofType = true
	l.checkArgs(&hclsyntax.Body{Attributes: attrs}, "a type", append(resource.Names(t.commands.kind.Args()), "description", "prunable"))
	l.require(b, "read")
	l.require(b, "apply")
	for _, inner := range b.Body.Blocks {
		switch {
		case inner.Type != "argument" && inner.Type != "output":
			l.errorf(inner.TypeRange, "Unexpected block", "A type can hold only argument and output blocks.")
		case !l.checkLabels(inner, 1):
		case inner.Type == "argument":
			l.addArgument(t, inner)
		default:
			l.addOutput(t, inner)
		}
	}
	l.checkModule(t.arguments)
	l.flag(t.arguments, b, "prunable", &t.def.Prunable)
	hasIdentity := slices.ContainsFunc(t.def.Arguments, func(a usertype.Argument) bool { return a.Identity })
	if t.def.Prunable && (!t.def.Removes || !hasIdentity) {
		l.errorf(attrs["prunable"].NameRange, "Invalid prunable",
			"It needs a remove command, and an argument with label or identity = true, or a renamed block would lose its thing.")
	}
	t.kind = t.def.Type()
	l.userTypes[b.TypeRange] = t
	return t
}

func (l *loader) addArgument(t *userType, b *hclsyntax.Block) {
	name := b.Labels[0]
	if (slices.Contains(commonArgs, name) && name != "keep") || name == usertype.Ensure {
		l.errorf(b.LabelRanges[0], "Reserved argument name", "Every type has the argument %q already.", name)
		return
	}
	v := l.parseVariable(t.arguments, b, "label", "identity")
	l.flag(t.arguments, b, "label", &v.label)
	l.flag(t.arguments, b, "identity", &v.identity)
	v.identity = v.identity || v.label
	arg := usertype.Argument{Name: name, Type: v.typ.WithoutOptionalAttributesDeep(), Label: v.label, Identity: v.identity, Sensitive: v.sensitive}
	if v.typ == cty.DynamicPseudoType && v.label {
		v.typ = cty.String
		arg.Type = cty.String
	}
	for _, other := range t.def.Arguments {
		first := t.arguments.variables[other.Name].DefRange()
		switch {
		case other.Variable() == arg.Variable():
			l.report(lang.AlsoAt(lang.Errorf(b.DefRange(), "Declared twice", "Two arguments would be passed as %s.", arg.Variable()), first))
			return
		case other.Label && arg.Label:
			l.report(lang.AlsoAt(lang.Errorf(b.DefRange(), "Two labels", "The label stands for one argument. Give the other identity = true."), first))
			return
		}
	}
	switch {
	case v.identity && v.sensitive:
		l.errorf(b.DefRange(), "Invalid argument", "What tells things apart is shown in plans and reports, so it cannot be sensitive.")
	case v.label && v.fallback != nil:
		l.errorf(v.fallback.rng, "Invalid argument", "The label is its default, so it can have no other.")
	}
	t.arguments.variables[name] = v
	if arg.Label {
		t.def.Arguments = slices.Insert(t.def.Arguments, 0, arg)
	} else {
		t.def.Arguments = append(t.def.Arguments, arg)
	}
}

func (l *loader) addOutput(t *userType, b *hclsyntax.Block) {
	name := b.Labels[0]
	l.checkArgs(b.Body, "a type's output", []string{"description", "type", "sensitive", "key"})
	if i := slices.IndexFunc(t.def.Outputs, func(o usertype.Output) bool { return o.Name == name }); i >= 0 {
		l.errorf(b.DefRange(), "Declared twice", "The output %s is declared twice in one type.", name)
		return
	}
	key, _ := l.literal(b, "key", "id")
	output := usertype.Output{Name: name, Key: cmp.Or(key, name), Type: cty.DynamicPseudoType}
	if attr := b.Body.Attributes["type"]; attr != nil {
		typ, _ := l.typeConstraint(attr)
		output.Type = typ.WithoutOptionalAttributesDeep()
	}
	l.flag(t.arguments, b, "sensitive", &output.Sensitive)
	output.Sensitive = output.Sensitive || slices.ContainsFunc(t.Body.Blocks, func(other *hclsyntax.Block) bool {
		var sensitive bool
		if other.Type == "argument" && slices.Equal(other.Labels, []string{output.Key}) {
			l.flag(t.arguments, other, "sensitive", &sensitive)
		}
		return sensitive
	})
	t.def.Outputs = append(t.def.Outputs, output)
}

// typeSet is the types that a module can use. A module that adds none shares its caller's.
type typeSet struct {
	byName map[string]*resource.Type
	// user has those among them that type blocks define.
	user map[string]*userType
}

// with returns the set with more types, which win over those of the same names.
func (s *typeSet) with(types map[string]*userType) *typeSet {
	if len(types) == 0 {
		return s
	}
	more := &typeSet{byName: maps.Clone(s.byName), user: maps.Clone(s.user)}
	for name, t := range types {
		more.byName[name] = t.kind
		more.user[name] = t
	}
	return more
}

// readTypes finds the types that a module defines or brings in. Its own win, so that a library's new type breaks nothing.
func (l *loader) readTypes(m *module, blocks []*hclsyntax.Block) {
	own := map[string]*userType{}
	for _, b := range blocks {
		switch b.Type {
		case "types":
			l.bringInTypes(m, b)
		case "type":
			t := l.typeBlock(m, b)
			if t == nil {
				m.broken = true
			} else if first := own[t.def.Name]; first != nil {
				l.duplicate("The type "+t.def.Name, first.DefRange(), b.DefRange())
			} else {
				own[t.def.Name] = t
				m.defines = append(m.defines, t)
			}
		}
	}
	maps.Copy(m.offers, own)
}

// bringInTypes adds the types of the directory that a types block names.
func (l *loader) bringInTypes(m *module, b *hclsyntax.Block) {
	l.checkArgs(b.Body, "a types block", []string{"source", "checksum"})
	var library *module
	if l.checkLabels(b, 0) {
		library = l.fromSource(m, b, "Cannot load the types", func(dir, _ string) (*module, error) { return l.library(dir) })
	}
	if library == nil || library.broken {
		m.broken = true
		return
	}
	if len(library.offers) == 0 {
		l.errorf(b.Body.Attributes["source"].Expr.Range(), "Cannot load the types", "There is no type block in %s.", library.dir)
	}
	for _, t := range library.defines {
		l.checkCommands(library, t)
	}
	for name, t := range library.offers {
		if first := m.offers[name]; first != nil && first != t {
			problem := lang.Errorf(b.DefRange(), "Declared twice", "Two sources define the type %s.", name)
			l.report(lang.AlsoAt(problem, first.DefRange(), t.DefRange()))
		}
		m.offers[name] = t
	}
}

// checkCommands checks the references in a type's commands, and in the locals that those reach.
func (l *loader) checkCommands(m *module, t *userType) {
	seen := map[string]bool{}
	var check func(expr hclsyntax.Expression)
	check = func(expr hclsyntax.Expression) {
		for _, ref := range l.references(expr) {
			name, _ := ref.literal(1)
			switch {
			case ref[0].name == "var" && m.variables[name] == nil && t.arguments.variables[name] != nil:
				l.errorf(ref.rng(), "Unknown reference", "No argument goes into a command's text. The command has it on standard input, and as %s.",
					usertype.Argument{Name: name}.Variable())
				l.faulty[expr] = true
				return
			case ref[0].name == "local" && m.isLibrary && !seen[name]:
				seen[name] = true
				for local, attr := range m.locals {
					if local == name || name == "" {
						check(attr.Expr)
					}
				}
			}
		}
		l.checkExpr(m, expr, false)
	}
	for _, attr := range t.Body.Attributes {
		check(attr.Expr)
	}
}
