package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// reference is a name in an expression, with the attributes and keys that follow it. Knowing those
// lets an expression be given only what it names, and draw edges only to that.
type reference []step

// step is a literal name, or a key that is computed, as in file.site[each.key].
type step struct {
	name string
	key  hclsyntax.Expression
	rng  hcl.Range
}

func (r reference) rng() hcl.Range { return hcl.RangeBetween(r[0].rng, r[len(r)-1].rng) }

// literal returns the name at position i, if there is one and it is not computed.
func (r reference) literal(i int) (string, bool) {
	if i >= len(r) || r[i].key != nil {
		return "", false
	}
	return r[i].name, true
}

// stepsOf converts a traversal, up to the first key that is no name.
func stepsOf(traversal hcl.Traversal) []step {
	var steps []step
	for _, t := range traversal {
		s := step{rng: t.SourceRange()}
		switch t := t.(type) {
		case hcl.TraverseRoot:
			s.name = t.Name
		case hcl.TraverseAttr:
			s.name = t.Name
		case hcl.TraverseIndex:
			var ok bool
			s.name, ok = keyName(t.Key)
			if !ok {
				return steps
			}
		default:
			return steps
		}
		steps = append(steps, s)
	}
	return steps
}

func keyName(key cty.Value) (string, bool) {
	key, err := convert.Convert(key, cty.String)
	if err != nil || !key.IsKnown() || key.IsNull() || key.IsMarked() {
		return "", false
	}
	return key.AsString(), true
}

// references finds the references in expr, once.
func (l *loader) references(expr hclsyntax.Expression) []reference {
	refs, ok := l.refs[expr]
	if !ok {
		finder := &referenceFinder{longest: map[*hclsyntax.ScopeTraversalExpr]reference{}}
		_ = hclsyntax.Walk(expr, finder) // the finder reports nothing
		refs = finder.found
		l.refs[expr] = refs
	}
	return refs
}

type referenceFinder struct {
	// longest holds, for a name, the chain of the outermost expression that starts with it.
	longest map[*hclsyntax.ScopeTraversalExpr]reference
	// bound are the names that enclosing for expressions declare.
	bound []map[string]struct{}
	found []reference
}

func (f *referenceFinder) Enter(node hclsyntax.Node) hcl.Diagnostics {
	switch n := node.(type) {
	case hclsyntax.ChildScope:
		f.bound = append(f.bound, n.LocalNames)
	case *hclsyntax.IndexExpr, *hclsyntax.RelativeTraversalExpr:
		if start, ref, _ := f.chain(n); start != nil && f.longest[start] == nil {
			f.longest[start] = ref
		}
	case *hclsyntax.ScopeTraversalExpr:
		if f.isBound(n.Traversal) {
			break
		}
		ref := f.longest[n]
		if ref == nil {
			ref = stepsOf(n.Traversal)
		}
		f.found = append(f.found, ref)
	}
	return nil
}

func (f *referenceFinder) Exit(node hclsyntax.Node) hcl.Diagnostics {
	if _, ok := node.(hclsyntax.ChildScope); ok {
		f.bound = f.bound[:len(f.bound)-1]
	}
	return nil
}

func (f *referenceFinder) isBound(t hcl.Traversal) bool {
	return slices.ContainsFunc(f.bound, func(names map[string]struct{}) bool {
		_, ok := names[t.RootName()]
		return ok
	})
}

// chain flattens a run of attribute and index operations. It is cut, and no longer open, at a key
// that cannot be computed outside its for expression.
func (f *referenceFinder) chain(node hclsyntax.Node) (start *hclsyntax.ScopeTraversalExpr, ref reference, open bool) {
	switch n := node.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		ref = stepsOf(n.Traversal)
		return n, ref, len(ref) == len(n.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		start, ref, open = f.chain(n.Source)
		if open {
			more := stepsOf(n.Traversal)
			ref = append(ref, more...)
			open = len(more) == len(n.Traversal)
		}
	case *hclsyntax.IndexExpr:
		start, ref, open = f.chain(n.Collection)
		open = open && !slices.ContainsFunc(n.Key.Variables(), f.isBound)
		if open {
			ref = append(ref, step{key: n.Key, rng: n.BracketRange})
		}
	}
	return start, ref, open
}
