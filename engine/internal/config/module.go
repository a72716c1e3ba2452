package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// edgeKinds are the arguments that draw edges. Each also has an _in form.
var edgeKinds = []EdgeKind{Require, Watch, OnChanges, OnFail, Prereq}

// laterArgs are those of commonArgs over which a module's own variable of the same name wins, so
// that adding one breaks no module.
var laterArgs = []string{"shared", "backup"}

// commonArgs are the arguments of every resource and module call.
var commonArgs = []string{
	"require", "watch", "onchanges", "onfail", "prereq",
	"require_in", "watch_in", "onchanges_in", "onfail_in", "prereq_in",
	"when", "for_each", "onlyif", "unless", "creates", "retry", "timeout", "tags", "parallel", "shared", "backup",
}

// module is a parsed directory, shared by every call of it.
type module struct {
	dir string
	// broken means that a file could not be parsed, so a name that seems undeclared may not be.
	broken    bool
	variables map[string]*variable
	locals    map[string]*hclsyntax.Attribute
	outputs   map[string]*hclsyntax.Block
	settings  *hclsyntax.Block
	blocks    []*block
	// named holds blocks by type and label. A label is normalised, as a key in a reference is.
	named map[string]map[string]*block
	// loading is set while the modules that it calls are read.
	loading bool
}

func newModule(dir string) *module {
	return &module{
		dir:       dir,
		variables: map[string]*variable{},
		locals:    map[string]*hclsyntax.Attribute{},
		outputs:   map[string]*hclsyntax.Block{},
		named:     map[string]map[string]*block{},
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
	callee *module        // nil for a resource, or if the source could not be read
}

func (b *block) label() string { return b.Labels[0] }

func (b *block) attr(name string) *hclsyntax.Attribute { return b.Body.Attributes[name] }

// laterAttr is attr for one of laterArgs.
func (b *block) laterAttr(name string) *hclsyntax.Attribute {
	if b.callee != nil && b.callee.variables[name] != nil {
		return nil
	}
	return b.attr(name)
}

// module reads the directory or file at path, once.
func (l *loader) module(path string) (*module, error) {
	if m := l.modules[path]; m != nil {
		if m.loading {
			return nil, fmt.Errorf("the module in %s calls itself", path)
		}
		return m, nil
	}
	dir, files, err := stateFiles(l.Files, path, l.NotStates)
	if err != nil {
		return nil, err
	}
	m := newModule(dir)
	if path == l.Path {
		l.files.RootDir = dir
	}
	m.loading = true
	l.modules[path] = m
	for _, file := range files {
		body, diags := l.files.ParseBody(file)
		l.report(diags)
		if body == nil {
			m.broken = true
			continue
		}
		for _, attr := range body.Attributes {
			l.errorf(attr.NameRange, "Argument outside a block",
				"A state file holds only blocks. If this is a file of values or an inventory, move it out of the module's directory, or pass it with --var-file or --inventory.")
		}
		for _, b := range body.Blocks {
			l.addBlock(m, b, path == l.Path)
		}
	}
	m.loading = false
	l.checkModule(m)
	return m, nil
}

// stateFiles lists the files of the module at path, in name order, and returns its directory.
func stateFiles(fsys fs.FS, path string, except []string) (dir string, files []string, err error) {
	info, err := fs.Stat(fsys, lang.FSName(path))
	if err != nil {
		return "", nil, fmt.Errorf("read %s: %w", path, unwrapPath(err))
	}
	if !info.IsDir() {
		return filepath.Dir(path), []string{path}, nil
	}
	entries, err := fs.ReadDir(fsys, lang.FSName(path))
	if err != nil {
		return "", nil, fmt.Errorf("read %s: %w", path, unwrapPath(err))
	}
	for _, entry := range entries {
		if !entry.IsDir() && IsStateFile(entry.Name()) && !slices.Contains(except, filepath.Join(path, entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if files == nil {
		return "", nil, fmt.Errorf("%s holds no .hcl file", path)
	}
	return path, files, nil
}

// IsStateFile reports whether a file of this name belongs to the module in its directory.
func IsStateFile(name string) bool {
	return strings.HasSuffix(name, ".hcl") && !lang.Ignored(name)
}

func (l *loader) addBlock(m *module, b *hclsyntax.Block, isRoot bool) {
	labels := 1
	switch b.Type {
	case "locals", "trueup":
		labels = 0
	case "variable", "output", "module":
	default:
		if l.types[b.Type] == nil {
			options := slices.AppendSeq([]string{"variable", "locals", "output", "module"}, maps.Keys(l.types))
			l.errorf(b.TypeRange, "Unknown block type", "There is no block type %q.%s", b.Type,
				cmp.Or(diag.Suggest(b.Type, options), " `trueup doc` lists the types."))
			return
		}
	}
	switch {
	case len(b.Labels) != labels && labels == 0:
		l.errorf(b.DefRange(), "Wrong number of labels", "A %s block takes no label.", b.Type)
		return
	case len(b.Labels) != labels || (labels == 1 && b.Labels[0] == ""):
		l.errorf(b.DefRange(), "Wrong number of labels", `A %s block takes one label: %s "NAME" { … }.`, b.Type, b.Type)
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
		l.checkArgs(b.Body, "the trueup block", []string{"state_dir"})
		if !isRoot {
			l.errorf(b.DefRange(), "Settings in a called module", "Only the root module can have a trueup block.")
		} else if m.settings != nil {
			l.duplicate("The trueup block", m.settings.DefRange(), b.DefRange())
		}
		m.settings = b
	case "variable":
		if first := m.variables[b.Labels[0]]; first != nil {
			l.duplicate("var."+b.Labels[0], first.DefRange(), b.DefRange())
			return
		}
		m.variables[b.Labels[0]] = l.parseVariable(m, b)
	case "output":
		l.checkArgs(b.Body, "an output", []string{"value", "description", "sensitive"})
		l.require(b, "value")
		if first := m.outputs[b.Labels[0]]; first != nil {
			l.duplicate("The output "+b.Labels[0], first.DefRange(), b.DefRange())
			return
		}
		m.outputs[b.Labels[0]] = b
	default:
		l.addInstantiable(m, &block{Block: b, kind: l.types[b.Type]})
	}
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
			if field.Required {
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
