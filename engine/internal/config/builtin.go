package config

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/lang"
)

// BuiltinPrefix starts the source of a built-in module.
const BuiltinPrefix = "builtin/"

// mounted is the machine's files with the built-in modules among them, so that both load alike.
type mounted struct{ disk, builtin fs.FS }

func (m mounted) pick(name string) (fs.FS, string) {
	if inner, ok := strings.CutPrefix(name, lang.BuiltinDir[1:]); ok {
		return m.builtin, inner
	}
	return m.disk, name
}

func (m mounted) Open(name string) (fs.File, error) {
	files, name := m.pick(name)
	return files.Open(name)
}

func (m mounted) Stat(name string) (fs.FileInfo, error) { return fs.Stat(m.pick(name)) }

func (m mounted) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(m.pick(name)) }

func (m mounted) ReadLink(name string) (string, error) { return fs.ReadLink(m.pick(name)) }

// BuiltinPath returns the directory of a source such as "builtin/gvisor", within the given modules.
func BuiltinPath(builtin fs.FS, source string) (string, error) {
	sources, err := BuiltinSources(builtin)
	if err == nil && !slices.Contains(sources, path.Clean(source)) {
		err = fmt.Errorf("there is no %s; the built-in modules are %s", source, strings.Join(sources, ", "))
	}
	return strings.TrimPrefix(path.Clean(source), BuiltinPrefix), err
}

// BuiltinSources lists the built-in modules, as their sources are written.
func BuiltinSources(builtin fs.FS) (sources []string, err error) {
	if builtin == nil {
		return nil, nil
	}
	entries, err := fs.ReadDir(builtin, ".")
	for _, entry := range entries {
		sources = append(sources, BuiltinPrefix+entry.Name())
	}
	return sources, err
}

// Port is a variable or an output of a module. Type and Default are as they were written.
type Port struct{ Name, Type, Default, Description string }

// Describe lists the variables and the outputs of a built-in module, in written order.
func Describe(opts Options, source string) (variables, outputs []Port, err error) {
	name, err := BuiltinPath(opts.Builtin, source)
	if err != nil {
		return nil, nil, err
	}
	l := newLoader(opts)
	m, err := l.module(lang.BuiltinDir + name)
	if err != nil {
		return nil, nil, err
	}
	if l.diags.HasErrors() {
		return nil, nil, l.diags
	}
	ports := func(blocks []*hclsyntax.Block) (ports []Port) {
		slices.SortFunc(blocks, func(a, b *hclsyntax.Block) int { return a.TypeRange.Start.Byte - b.TypeRange.Start.Byte })
		for _, b := range blocks {
			text := func(name string) string {
				var rng hcl.Range
				if attr := b.Body.Attributes[name]; attr != nil {
					rng = attr.Expr.Range()
				}
				return l.files.Text(rng)
			}
			port := Port{Name: b.Labels[0], Type: text("type"), Default: text("default")}
			if attr := b.Body.Attributes["description"]; attr != nil {
				v, _ := attr.Expr.Value(nil) // a description that is no constant is left out
				port.Description, _ = keyName(v)
			}
			ports = append(ports, port)
		}
		return ports
	}
	var blocks []*hclsyntax.Block
	for _, v := range m.variables {
		blocks = append(blocks, v.Block)
	}
	return ports(blocks), ports(slices.Collect(maps.Values(m.outputs))), nil
}
