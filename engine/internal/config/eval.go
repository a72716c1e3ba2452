package config

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// purpose is what an expression is evaluated for.
type purpose int

const (
	// forValue gives a resource's attributes, and records that it was read.
	forValue purpose = iota
	// forEdges gives a bare resource or module as a handle. Handles all have one type, so a
	// conditional or concat can mix them.
	forEdges
)

// handleAttr is the attribute in which a handle holds its instance. No identifier can spell it.
const handleAttr = "#"

var handleType = cty.Capsule("reference", reflect.TypeFor[instance]())

// evaluation is one expression being evaluated.
type evaluation struct {
	*scope
	self    *instance // whose `each` it sees, if any
	purpose purpose
	reads   []*instance
	gaps    []gap
	// failed means that something which it names has failed.
	failed bool
}

// gap is a key that does not exist. It is an error only if the expression gets as far as using it.
type gap struct {
	rng     hcl.Range
	problem func() string
}

// eval evaluates expr in the module instance s.
func (s *scope) eval(expr hclsyntax.Expression, self *instance, p purpose) result {
	if s.faulty[expr] {
		return failure()
	}
	e := evaluation{scope: s, self: self, purpose: p}
	ctx := e.context(expr)
	if e.failed {
		return failure()
	}
	v, diags := lang.Evaluate(expr, ctx)
	if !diags.HasErrors() {
		diags = append(diags, s.files.Memo.CheckSize(v, expr.Range())...)
	}
	for _, d := range diags {
		s.files.Memo.ExplainHostFacts(d)
		for _, gap := range e.gaps {
			if d.Subject != nil && d.Subject.Overlaps(gap.rng) {
				d.Summary = "Unknown reference"
				d.Detail = gap.problem()
			}
		}
	}
	s.report(diags)
	if diags.HasErrors() {
		return failure()
	}
	r := s.guess(result{value: v, reads: distinct(e.reads)})
	s.noteDiffering(expr, r)
	return r
}

// context returns the functions, and the values that expr names.
func (e *evaluation) context(expr hclsyntax.Expression) *hcl.EvalContext {
	refs := e.references(expr)
	if len(refs) == 0 {
		return e.functions
	}
	var names tree
	for _, ref := range refs {
		e.supply(&names, ref)
	}
	ctx := e.functions.NewChild()
	ctx.Variables = names.fields()
	return ctx
}

// tree builds nested objects that have only the keys that an expression names.
type tree struct {
	whole    *cty.Value
	branches map[string]*tree
}

func (t *tree) at(name string) *tree {
	if t.branches == nil {
		t.branches = map[string]*tree{}
	}
	if t.branches[name] == nil {
		t.branches[name] = &tree{}
	}
	return t.branches[name]
}

func (t *tree) set(v cty.Value) { t.whole = &v }

func (t *tree) fields() map[string]cty.Value {
	fields := make(map[string]cty.Value, len(t.branches))
	for name, branch := range t.branches {
		if branch.whole != nil {
			fields[name] = *branch.whole
		} else {
			fields[name] = cty.ObjectVal(branch.fields())
		}
	}
	return fields
}

// name returns the name at position i of ref, computing it if it is a key.
func (e *evaluation) name(ref reference, i int) (string, bool) {
	if i >= len(ref) {
		return "", false
	}
	if ref[i].key == nil {
		return ref[i].name, true
	}
	// A fault in the key is for the whole expression to report, since try or a condition may spare it.
	key, _ := ref[i].key.Value(e.context(ref[i].key))
	return keyName(key)
}

// pick returns the one key that position i of ref names, or all keys if it names none.
func pick[V any](e *evaluation, ref reference, i int, from map[string]V) []string {
	name, ok := e.name(ref, i)
	if !ok {
		return slices.Sorted(maps.Keys(from))
	}
	if _, exists := from[name]; !exists {
		return nil // HCL says so, if the expression really gets there
	}
	return []string{name}
}

func (e *evaluation) take(t *tree, r result) {
	t.set(r.value)
	e.reads = append(e.reads, r.reads...)
	e.failed = e.failed || r.failed
}

// supply adds what ref names to the tree.
func (e *evaluation) supply(names *tree, ref reference) {
	root := ref[0].name
	t := names.at(root)
	if e.module.isInventory(root) {
		e.supplyInventory(t, ref)
		return
	}
	switch root {
	case "var":
		for _, name := range pick(e, ref, 1, e.module.variables) {
			e.take(t.at(name), e.variable(name, e.purpose))
		}
	case "local":
		for _, name := range pick(e, ref, 1, e.module.locals) {
			e.take(t.at(name), e.local(name, e.purpose))
		}
	case "path":
		t.at("module").set(cty.StringVal(e.module.dir))
		t.at("root").set(cty.StringVal(e.rootDir))
	case "each":
		t.at("key").set(cty.StringVal(e.self.key))
		if name, _ := ref.literal(1); name != "key" {
			e.take(t.at("value"), e.self.eachValue(e.purpose))
		}
	case "fact":
		facts := e.facts.supply(t, ref)
		e.reads = append(e.reads, facts.reads...)
		e.failed = e.failed || facts.status == failed
	default:
		for _, label := range pick(e, ref, 1, e.module.named[root]) {
			e.supplyBlock(t.at(label), e.module.named[root][label], ref)
		}
	}
}

func (e *evaluation) supplyBlock(t *tree, b *block, ref reference) {
	x := e.expand(b)
	switch {
	case x.status == failed:
		e.take(t, failure())
	case x.status == unknown:
		e.take(t, e.unknowable(e.prefix+blockAddress(b.Type, b.label())))
	case len(x.instances) == 1 && x.instances[0].unshaped && e.purpose == forValue:
		e.reads = append(e.reads, x.instances[0])
		e.take(t, e.unknowable(x.instances[0].address))
	case b.attr("for_each") == nil, x.byKey == nil && x.instances[0].unshaped && len(ref) == 2:
		e.supplyInstance(t, x.instances[0], ref, 2)
	case x.byKey == nil: // off as a whole, so any key will do
		if key, ok := e.name(ref, 2); ok {
			e.supplyInstance(t.at(key), x.instances[0], ref, 3)
		}
	default:
		keys := pick(e, ref, 2, x.byKey)
		if key, named := e.name(ref, 2); named && keys == nil {
			e.gaps = append(e.gaps, gap{ref[2].rng, func() string {
				return diag.NotAmong(blockAddress(b.Type, b.label())+" has for_each, but no key", key, maps.Keys(x.byKey))
			}})
		}
		for _, key := range keys {
			e.supplyInstance(t.at(key), x.byKey[key], ref, 3)
		}
	}
}

// supplyInstance adds the attribute of inst that position i of ref names, or those that make up
// the instance as a whole.
func (e *evaluation) supplyInstance(t *tree, inst *instance, ref reference, i int) {
	e.reads = append(e.reads, inst)
	name, named := e.name(ref, i)
	switch {
	case named && inst.has(name):
		e.take(t.at(name), inst.attribute(name))
	case named:
	case e.purpose == forEdges && i >= len(ref):
		t.at(handleAttr).set(cty.CapsuleVal(handleType, inst))
	default:
		for _, name := range inst.wholeNames() {
			e.take(t.at(name), inst.attribute(name))
		}
	}
}

// tooLate judges an unknown value of an argument that shapes the graph. If no run will know it, it
// stays unknown. If it waits for a resource, that is an error.
func (s *scope) tooLate(name string, rng hcl.Range, r result) status {
	if r.isUnknowable() {
		s.noteOpenShape(r)
		return unknown
	}
	s.errorf(rng, "Not known at load",
		"%s shapes the graph, so it cannot wait for %s to run. To decide at run time, use onlyif or unless.", name, waitsFor(r.reads))
	return failed
}
