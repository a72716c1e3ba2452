package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/usertype"
	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// edgeKinds are the arguments that draw edges. Each also has an _in form.
var edgeKinds = []EdgeKind{Require, Watch, OnChanges, OnFail, Prereq}

// laterArgs are those of commonArgs over which a module's own variable of the same name wins, so
// that adding one breaks no module.
var laterArgs = []string{"shared", "backup", "require_any", "keep"}

// commonArgs are the arguments of every resource and module call.
var commonArgs = []string{
	"require", "watch", "onchanges", "onfail", "prereq",
	"require_in", "watch_in", "onchanges_in", "onfail_in", "prereq_in", "require_any",
	"when", "for_each", "onlyif", "unless", "creates", "retry", "timeout", "tags", "parallel", "shared", "backup", "keep",
}

// module is a parsed directory, shared by every call of it.
type module struct {
	// path is that of its directory, or of its one file.
	path, dir string
	// broken means that a file could not be parsed, so a name that seems undeclared may not be.
	broken    bool
	variables map[string]*variable
	locals    map[string]*hclsyntax.Attribute
	outputs   map[string]*hclsyntax.Block
	settings  *hclsyntax.Block
	blocks    []*block
	// named holds blocks by type and label. A label is normalised, as a key in a reference is.
	named map[string]map[string]*block

	// types are those that it can use. offers has those that it adds to its caller's, and defines those of its own blocks.
	types   *typeSet
	offers  map[string]*userType
	defines []*userType
	// isLibrary means that its resources and calls have not been read, and ofType that its variables are a type's arguments.
	isLibrary, ofType bool
}

func newModule(dir string) *module {
	return &module{
		dir:       dir,
		variables: map[string]*variable{},
		locals:    map[string]*hclsyntax.Attribute{},
		outputs:   map[string]*hclsyntax.Block{},
		named:     map[string]map[string]*block{},
		types:     &typeSet{},
		offers:    map[string]*userType{},
	}
}

// workDir is where the module's commands start.
func (m *module) workDir() string {
	if strings.HasPrefix(m.dir, lang.BuiltinDir) {
		return "/"
	}
	return m.dir
}

// block is a resource block or a module call.
type block struct {
	*hclsyntax.Block
	kind   *resource.Type // nil for a module call
	user   *userType      // set if a type block defines its kind
	callee *module        // nil for a resource, or if the source could not be read
}

func (b *block) label() string { return b.Labels[0] }

func (b *block) attr(name string) *hclsyntax.Attribute { return b.Body.Attributes[name] }

// needs reports whether a type block's resource must have an argument, as far as its text tells.
func (b *block) needs(name string) bool {
	if b.user == nil || b.attr(usertype.Ensure) != nil {
		return false
	}
	v := b.user.arguments.variables[name]
	return v != nil && v.fallback == nil && !v.label
}

// laterAttr is attr for one of laterArgs.
func (b *block) laterAttr(name string) *hclsyntax.Attribute {
	if (b.callee != nil && b.callee.variables[name] != nil) || (b.user != nil && b.user.arguments.variables[name] != nil) {
		return nil
	}
	return b.attr(name)
}

func (l *loader) addBlock(m *module, b *hclsyntax.Block, isRoot bool) {
	labels := 1
	switch b.Type {
	case "type", "types": // they have been read first
		return
	case "test":
		l.errorf(b.TypeRange, "A test among the states", "Tests go in a file whose name ends in %s, and which holds nothing else.", testSuffix)
		return
	case "locals", "trueup":
		labels = 0
	case "variable", "output", "module":
	default:
		if m.types.byName[b.Type] == nil {
			options := slices.AppendSeq([]string{"variable", "locals", "output", "module", "type", "types"}, maps.Keys(m.types.byName))
			l.errorf(b.TypeRange, "Unknown block type", "There is no block type %q.%s", b.Type,
				cmp.Or(l.whereDefined(b.Type), diag.Suggest(b.Type, options), " `trueup doc` lists the types."))
			return
		}
	}
	if !l.checkLabels(b, labels) {
		return
	}

	switch b.Type {
	case "locals":
		l.checkArgs(b.Body, "locals", nil)
		for name, attr := range b.Body.Attributes {
			if first := m.locals[name]; first != nil {
				l.duplicate("local."+name, first.NameRange, attr.NameRange)
				continue
			}
			m.locals[name] = attr
		}
	case "trueup":
		l.checkArgs(b.Body, "the trueup block", []string{stateDirArg, orderArg, requiredVersionArg, nameArg, pruneArg})
		if !isRoot && (b.Body.Attributes[stateDirArg] != nil || b.Body.Attributes[orderArg] != nil) {
			l.errorf(b.DefRange(), "Settings in a called module", "Only the root module can set %s or %s.", stateDirArg, orderArg)
		} else if m.settings != nil {
			l.duplicate("The trueup block", m.settings.DefRange(), b.DefRange())
		}
		m.settings = b
	case "variable":
		if first := m.variables[b.Labels[0]]; first != nil {
			l.duplicate("var."+b.Labels[0], first.DefRange(), b.DefRange())
			return
		}
		name := b.Labels[0]
		v := l.parseVariable(m, b)
		isCommon := slices.Contains(commonArgs, name) && !slices.Contains(laterArgs, name)
		isSwitch := name == string(Watch) && v.typ == cty.Bool // see switchesWatch
		if (isCommon && !isSwitch) || name == "source" || name == "checksum" {
			l.errorf(b.LabelRanges[0], "Reserved variable name", "%q is an argument of every module call, so no variable can have that name.", name)
		}
		m.variables[name] = v
	case "output":
		l.checkArgs(b.Body, "an output", []string{"value", "description", "sensitive"})
		l.require(b, "value")
		if first := m.outputs[b.Labels[0]]; first != nil {
			l.duplicate("The output "+b.Labels[0], first.DefRange(), b.DefRange())
			return
		}
		m.outputs[b.Labels[0]] = b
	default:
		l.addInstantiable(m, &block{Block: b, kind: m.types.byName[b.Type], user: m.types.user[b.Type]})
	}
}

// checkLabels reports whether a block has as many labels as it takes, which is none or one.
func (l *loader) checkLabels(b *hclsyntax.Block, labels int) bool {
	switch {
	case len(b.Labels) != labels && labels == 0:
		l.errorf(b.DefRange(), "Wrong number of labels", "A %s block takes no label.", b.Type)
	case len(b.Labels) != labels || (labels == 1 && b.Labels[0] == ""):
		l.errorf(b.DefRange(), "Wrong number of labels", `A %s block takes one label: %s "NAME" { … }.`, b.Type, b.Type)
	default:
		return true
	}
	return false
}

// whereDefined is a hint for a type that another module has, and this one cannot see, or "".
func (l *loader) whereDefined(name string) string {
	for _, t := range l.userTypes {
		if t.def.Name == name {
			return " Another module has one, which only that and the local modules that it calls can see; bring it in with types { source = \"…\" }."
		}
	}
	return ""
}

func (l *loader) addInstantiable(m *module, b *block) {
	label := cty.NormalizeString(b.label())
	if first := m.named[b.Type][label]; first != nil {
		l.duplicate(blockAddress(b.Type, label), first.DefRange(), b.DefRange())
		return
	}
	if m.named[b.Type] == nil {
		m.named[b.Type] = map[string]*block{}
	}
	m.named[b.Type][label] = b
	m.blocks = append(m.blocks, b)

	if b.kind != nil {
		l.checkArgs(b.Body, b.Type, resource.Names(b.kind.Args()), commonArgs...)
		for _, field := range b.kind.Args() {
			if field.Required || b.needs(field.Name) {
				l.require(b.Block, field.Name)
			}
		}
		return
	}
	b.callee = l.callee(m, b)
	if b.callee == nil || b.callee.broken {
		b.callee = nil
		return
	}
	inputs := slices.AppendSeq([]string{"source", "checksum"}, maps.Keys(b.callee.variables))
	l.checkArgs(b.Body, "the module "+b.label(), inputs, commonArgs...)
}

// checkArgs refuses nested blocks, and arguments that are not known. A nil list allows any name.
func (l *loader) checkArgs(body *hclsyntax.Body, owner string, known []string, more ...string) {
	for name, attr := range body.Attributes {
		if known != nil && !slices.Contains(known, name) && !slices.Contains(more, name) {
			hint := diag.Suggest(name, slices.Concat(known, more))
			if hint == "" {
				hint = " It takes " + strings.Join(slices.Sorted(slices.Values(known)), ", ") + "."
				if more != nil {
					hint += "\nLike every block, it also takes " + strings.Join(more, ", ") + "."
				}
			}
			l.errorf(attr.NameRange, "Unknown argument", "There is no argument %q in %s.%s", name, owner, hint)
		}
	}
	for _, nested := range body.Blocks {
		hint := diag.Suggest(nested.Type, slices.Concat(known, more))
		if slices.Contains(known, nested.Type) || slices.Contains(more, nested.Type) {
			hint = fmt.Sprintf(" Write it as an argument: %s = { … }.", nested.Type)
		}
		l.errorf(nested.TypeRange, "Unexpected block", "No %q block can stand in %s.%s", nested.Type, owner, hint)
	}
}

func (l *loader) require(b *hclsyntax.Block, name string) bool {
	if b.Body.Attributes[name] == nil {
		l.errorf(b.DefRange(), "Missing argument", "This %s needs the argument %q.", b.Type, name)
		return false
	}
	return true
}

func (l *loader) duplicate(what string, first, second hcl.Range) {
	l.report(lang.AlsoAt(lang.Errorf(second, "Declared twice", "%s is declared twice in one module.", what), first))
}

func unwrapPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
