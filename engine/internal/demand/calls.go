package demand

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// traceCall follows d into the arguments of a function. Those that are not listed here read them whole.
func (t *Tracer) traceCall(call *hclsyntax.FunctionCallExpr, d *Demand) {
	args := call.Args
	if call.ExpandFinal || len(args) == 0 {
		t.traceEach(args, d.Opaque())
		return
	}
	switch call.Name {
	case "try", "merge":
		t.traceEach(args, d)
	case "can":
		t.traceEach(args, Exists())
	case "length", "keys":
		t.traceEach(args, Each(nil))
	case "values":
		t.traceEach(args, Each(d.OfAnyIndex()))
	case "concat", "reverse", "coalescelist":
		t.traceEach(args, Each(d.OfAnyIndex()))
	case "slice":
		t.Trace(args[0], Each(d.OfAnyIndex()))
		t.traceEach(args[1:], All())
	case "element", "one":
		t.Trace(args[0], Each(d))
		t.traceEach(args[1:], All())
	case "lookup":
		t.traceLookup(args, d)
	case "contains", "index", "distinct", "toset", "setsubtract", "setintersection", "setunion":
		t.traceEach(args, &Demand{Whole: true, Compared: true, Facts: d.NamedFacts()})
	case "templatefile":
		t.traceTemplateCall(args)
	default:
		t.traceEach(args, d.Opaque())
	}
}

func (t *Tracer) traceLookup(args []hclsyntax.Expression, d *Demand) {
	if len(args) < 2 {
		t.traceEach(args, All())
		return
	}
	t.Trace(args[0], t.at(args[1], d))
	t.traceEach(args[2:], d.Opaque())
}

func (t *Tracer) traceTemplateCall(args []hclsyntax.Expression) {
	t.Trace(args[0], All())
	vars := All()
	if !t.usesBound(args[0]) {
		if path, parts := t.Template(args[0]); path != "" && !slices.Contains(t.templates, path) {
			vars = t.OfTemplate(path, parts)
		}
	}
	t.traceEach(args[1:], vars)
}

// OfTemplate returns what a template reads of the object of its values.
func (t *Tracer) OfTemplate(path string, parts []hclsyntax.Expression) *Demand {
	vars := Exists()
	inner := Tracer{
		Read: func(name hcl.TraverseRoot, d *Demand) { vars = Union(vars, Under(d, name.Name)) },
		Keys: func(hclsyntax.Expression) []string { return nil },
		Template: func(path hclsyntax.Expression) (string, []hclsyntax.Expression) {
			if len(path.Variables()) > 0 { // the template's names mean something else outside it
				return "", nil
			}
			return t.Template(path)
		},
		templates: append(slices.Clip(t.templates), path),
	}
	inner.traceEach(parts, All())
	return vars
}
