package config

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// rootModule reads the root module from its files, or makes it of the Declarations.
func (l *loader) rootModule() (*module, error) {
	if l.Declarations == nil {
		return l.module(l.Path, l.builtinTypes)
	}
	m := newModule(filepath.Dir(l.Path))
	m.types = l.builtinTypes
	for i, d := range l.Declarations {
		l.addBlock(m, blockOf(d, lang.LineOf(l.Path, i+1)), true)
	}
	return m, nil
}

// blockOf returns the block that declares d. Its values never pass through text, so none needs escaping.
func blockOf(d resource.Declaration, at hcl.Range) *hclsyntax.Block {
	body := &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	for name, arg := range d.Args {
		value := &hclsyntax.LiteralValueExpr{Val: arg.Value, SrcRange: at}
		body.Attributes[name] = &hclsyntax.Attribute{Name: name, Expr: value, SrcRange: at, NameRange: at}
	}
	return &hclsyntax.Block{Type: d.Type, Labels: []string{d.Label}, Body: body, TypeRange: at, LabelRanges: []hcl.Range{at}}
}

// Undeclared returns a resource that no block declares, so that it can have a turn.
func Undeclared(address string, r resource.Resource) *Resource {
	traits := resource.TraitsOf(r)
	return &Resource{
		Address: address, Type: &resource.Type{}, Early: r, Traits: traits,
		binding: ready{resource: r}, complete: true, sensitive: traits.Sensitive,
	}
}

// ready is the Binding of a resource that has no arguments and no outputs.
type ready struct {
	resource.Binding
	resource resource.Resource
}

func (b ready) Resource() resource.Resource { return b.resource }
