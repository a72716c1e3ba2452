package config

import (
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/demand"
	"trueup/internal/lang"
)

// maxDemands is how many different ways to read one value are followed. Any more take it whole.
const maxDemands = 64

// inventoryTrace finds what the states can read of the inventory. It starts at all that a run evaluates, and
// follows each value backwards through locals, variables, outputs and templates.
type inventoryTrace struct {
	loader        *loader
	takesAllForOn bool
	// total is all that is read of `inventory`.
	total *demand.Demand
	// byPlace has, for each place that names `inventory`, what its whole expression reads of that.
	byPlace map[hcl.Range]*demand.Demand
	// unneeded has the locals and outputs that depend on the inventory. Only what reads them needs them.
	unneeded map[*hclsyntax.Attribute]bool

	reaching  map[site]bool
	followed  map[site]map[string]bool
	busy      map[site]bool
	libraries map[*module]*frame
}

// frame is a module as one chain of calls leads to it.
type frame struct {
	module *module
	parent *frame
	call   *block
	// scopes are its instances. With none, it may have any, so all of its blocks count as on.
	scopes   []*scope
	children map[*block]*frame
}

// site is an attribute in its frame. block is the one whose `each` it sees, if any.
type site struct {
	frame *frame
	block *block
	attr  *hclsyntax.Attribute
}

// traceInventory traces the root module. With its scope, what is off there is left out, and keys are computed.
func (l *loader) traceInventory(m *module, root *scope) *inventoryTrace {
	t := &inventoryTrace{
		loader: l, takesAllForOn: root == nil, byPlace: map[hcl.Range]*demand.Demand{}, unneeded: map[*hclsyntax.Attribute]bool{},
		reaching: map[site]bool{}, followed: map[site]map[string]bool{}, busy: map[site]bool{}, libraries: map[*module]*frame{},
	}
	f := &frame{module: m}
	if root != nil {
		f.scopes = []*scope{root}
	}
	t.traceModule(f)
	for _, output := range m.outputs {
		t.follow(site{frame: f, attr: output.Body.Attributes["value"]}, demand.All())
	}
	if m.settings != nil {
		t.followBody(f, m.settings.Body)
	}
	return t
}

// traceModule follows all that is evaluated of a module that is on.
func (t *inventoryTrace) traceModule(f *frame) {
	m := f.module
	for name, v := range m.variables {
		t.followVariable(f, name, nil, t.follow)
		for _, rule := range v.Body.Blocks {
			t.followBody(f, rule.Body)
		}
	}
	for _, attr := range m.locals {
		t.noteUnneeded(site{frame: f, attr: attr})
	}
	for _, output := range m.outputs {
		t.noteUnneeded(site{frame: f, attr: output.Body.Attributes["value"]})
		t.follow(site{frame: f, attr: output.Body.Attributes["sensitive"]}, demand.All())
	}
	for _, defined := range m.defines {
		t.followBody(f, defined.Body)
	}
	for _, b := range m.blocks {
		t.traceBlock(f, b)
	}
}

func (t *inventoryTrace) noteUnneeded(s site) {
	if t.takesAllForOn && t.reaches(s) {
		t.unneeded[s.attr] = true
		t.follow(s, nil) // a check evaluates it all the same
	}
}

func (t *inventoryTrace) followBody(f *frame, body *hclsyntax.Body) {
	for _, attr := range body.Attributes {
		t.follow(site{frame: f, attr: attr}, demand.All())
	}
}

func (t *inventoryTrace) traceBlock(f *frame, b *block) {
	at := func(name string) site { return site{frame: f, block: b, attr: b.attr(name)} }
	if b.kind != nil && b.user == nil && !t.blockReaches(f, b) {
		return
	}
	t.follow(at("when"), demand.All())
	_, isOn, hasKeys := f.instancesOf(b)
	if hasKeys {
		t.follow(at("for_each"), demand.Each(nil))
	}
	if !isOn {
		return
	}
	for name := range b.Body.Attributes {
		switch {
		case name == "for_each":
		case b.callee != nil && b.callee.variables[name] != nil && name != string(Watch):
		case name == "template_vars":
			t.follow(at(name), t.ofTemplateTree(at("source")))
		default:
			t.follow(at(name), demand.All())
		}
	}
	if child := f.child(b); child != nil {
		t.traceModule(child)
	}
	if b.user != nil {
		t.followBody(t.homeOf(f, b.user), b.user.Body)
	}
}

func (t *inventoryTrace) blockReaches(f *frame, b *block) bool {
	for _, attr := range b.Body.Attributes {
		if t.reaches(site{frame: f, block: b, attr: attr}) {
			return true
		}
	}
	return false
}

// homeOf returns the frame in which a type's commands are evaluated for the blocks of f.
func (t *inventoryTrace) homeOf(f *frame, user *userType) *frame {
	for ; f != nil; f = f.parent {
		if f.module.path == user.home.path {
			return f
		}
	}
	if t.libraries[user.home] == nil {
		t.libraries[user.home] = &frame{module: user.home}
	}
	return t.libraries[user.home]
}

// instancesOf returns the instances of a block that are on, or none if they are not all known. hasKeys means
// that its for_each may be evaluated.
func (f *frame) instancesOf(b *block) (on []*instance, mayBeOn, hasKeys bool) {
	if f.scopes == nil {
		return nil, true, true
	}
	for _, s := range f.scopes {
		x := s.expand(b)
		if x.status != known {
			return nil, true, true
		}
		hasKeys = hasKeys || x.byKey != nil
		for _, inst := range x.instances {
			if !inst.off {
				on = append(on, inst)
			}
		}
	}
	return on, on != nil, hasKeys
}

// child returns the frame of a module call, or of the arguments of a type block's resource. It is nil for
// any other block, and for one that is off.
func (f *frame) child(b *block) *frame {
	if child, seen := f.children[b]; seen {
		return child
	}
	if f.children == nil {
		f.children = map[*block]*frame{}
	}
	f.children[b] = nil
	m := b.callee
	if b.user != nil {
		m = b.user.arguments
	}
	if m == nil {
		return nil
	}
	on, mayBeOn, _ := f.instancesOf(b)
	if !mayBeOn {
		return nil
	}
	child := &frame{module: m, parent: f, call: b}
	for _, inst := range on {
		if inst.child != nil {
			child.scopes = append(child.scopes, inst.child)
		}
	}
	f.children[b] = child
	return child
}

// reaches reports whether an attribute, which may be nil, depends on the inventory.
func (t *inventoryTrace) reaches(s site) bool {
	if s.attr == nil {
		return false
	}
	if found, seen := t.reaching[s]; seen {
		return found
	}
	t.reaching[s] = false // which ends a cycle
	found := false
	for _, ref := range t.loader.references(s.attr.Expr) {
		found = found || s.frame.module.isInventory(ref[0].name)
		t.followName(s, ref[0].name, ref.demand(), func(next site, _ *demand.Demand) { found = found || t.reaches(next) })
	}
	t.reaching[s] = found
	return found
}

// demand returns what must exist of its root for a reference to be evaluated.
func (r reference) demand() *demand.Demand {
	if len(r) == 1 {
		return demand.Each(nil)
	}
	d := demand.Exists()
	for i := len(r) - 1; i > 0; i-- {
		if name, ok := r.literal(i); ok {
			d = demand.Under(d, name)
		} else {
			d = demand.Each(d)
		}
	}
	return d
}

// follow notes that d is read of an attribute's value.
func (t *inventoryTrace) follow(s site, d *demand.Demand) {
	if !t.reaches(s) || t.busy[s] { // the load reports a cycle
		return
	}
	if t.followed[s] == nil {
		t.followed[s] = map[string]bool{}
	}
	if len(t.followed[s]) >= maxDemands {
		d = d.Opaque()
	}
	if t.followed[s][d.String()] {
		return
	}
	t.followed[s][d.String()] = true
	t.busy[s] = true
	defer delete(t.busy, s)

	var places []hcl.Range
	byName := map[string]*demand.Demand{}
	tracer := t.tracer(s)
	tracer.Read = func(name hcl.TraverseRoot, d *demand.Demand) {
		byName[name.Name] = demand.Union(byName[name.Name], d)
		if name.Name == inventoryRoot {
			places = append(places, name.SrcRange)
		}
	}
	tracer.Trace(s.attr.Expr, d)
	for name, read := range byName {
		t.followName(s, name, read, t.follow)
	}
	for _, ref := range t.loader.references(s.attr.Expr) { // all that a reference leads to is evaluated, whatever is read of it
		t.followName(s, ref[0].name, ref.demand(), t.follow)
	}
	if s.frame.module.isInventory(inventoryRoot) {
		t.total = demand.Union(t.total, byName[inventoryRoot])
		for _, place := range places {
			t.byPlace[place] = demand.Union(t.byPlace[place], byName[inventoryRoot])
		}
	}
}

// followName passes to visit the attributes that give a name its value at a site, with what is read of each.
func (t *inventoryTrace) followName(s site, root string, d *demand.Demand, visit func(site, *demand.Demand)) {
	f := s.frame
	switch root {
	case "local":
		eachRead(d, f.module.locals, func(_ string, attr *hclsyntax.Attribute, d *demand.Demand) { visit(site{frame: f, attr: attr}, d) })
	case "var":
		eachRead(d, f.module.variables, func(name string, _ *variable, d *demand.Demand) { t.followVariable(f, name, d, visit) })
	case "each":
		if value := d.Of("value"); value != nil && s.block != nil {
			visit(site{frame: f, block: s.block, attr: s.block.attr("for_each")}, demand.Each(value))
		}
	default:
		eachRead(d, f.module.named[root], func(_ string, b *block, d *demand.Demand) { followBlock(f, b, d, visit) })
	}
}

// eachRead visits those of the named things that d reads.
func eachRead[V any](d *demand.Demand, all map[string]V, visit func(name string, v V, d *demand.Demand)) {
	if d == nil {
		return
	}
	names := maps.Keys(d.Keys)
	if d.Unnamed() != nil {
		names = maps.Keys(all)
	}
	for name := range names {
		if v, exists := all[name]; exists {
			visit(name, v, d.Of(name))
		}
	}
}

func (*inventoryTrace) followVariable(f *frame, name string, d *demand.Demand, visit func(site, *demand.Demand)) {
	if f.call != nil {
		visit(site{frame: f.parent, block: f.call, attr: f.call.attr(name)}, d.ThroughType(f.module.variables[name].typ))
	}
}

// followBlock follows what is read of a module's outputs, or of a resource's arguments.
func followBlock(f *frame, b *block, d *demand.Demand, visit func(site, *demand.Demand)) {
	if b.attr("for_each") != nil {
		d = d.OfAny()
	}
	if b.callee == nil {
		eachRead(d, b.Body.Attributes, func(name string, attr *hclsyntax.Attribute, d *demand.Demand) {
			if _, mayBeOn, _ := f.instancesOf(b); mayBeOn && !slices.Contains(commonArgs, name) {
				visit(site{frame: f, block: b, attr: attr}, d.Opaque())
			}
		})
		return
	}
	child := f.child(b)
	if child == nil {
		return
	}
	// An instance that is named as a whole has all its outputs evaluated.
	if d == nil || len(d.Keys) == 0 {
		d = demand.Union(d, demand.Each(nil))
	}
	eachRead(d, b.callee.outputs, func(_ string, output *hclsyntax.Block, d *demand.Demand) {
		visit(site{frame: child, attr: output.Body.Attributes["value"]}, d)
	})
}

func (t *inventoryTrace) tracer(s site) *demand.Tracer {
	return &demand.Tracer{
		Keys: func(key hclsyntax.Expression) []string { return t.keysAt(s, key) },
		Template: func(expr hclsyntax.Expression) (string, []hclsyntax.Expression) {
			path := t.constantPath(s.frame, expr)
			if path == "" {
				return "", nil
			}
			_, parts, err := t.loader.files.TemplateParts(path)
			if err != nil { // the evaluation reports it, if it gets there
				return "", nil
			}
			return path, parts
		},
	}
}

// keysAt returns the values that a key has in all the instances of a site, or nil if one is not known.
func (t *inventoryTrace) keysAt(s site, key hclsyntax.Expression) (keys []string) {
	add := func(in *scope, self *instance) bool {
		r := in.eval(key, self, forValue)
		name, isKnown := keyName(r.value)
		if !isKnown {
			in.noteOpenShape(r)
		}
		keys = append(keys, name)
		return isKnown
	}
	if s.block == nil || !t.loader.usesEach(key) {
		for _, in := range s.frame.scopes {
			if !add(in, nil) {
				return nil
			}
		}
		return keys
	}
	if s.attr.Name == "when" { // which is evaluated for the instances that are off too
		return nil
	}
	instances, _, _ := s.frame.instancesOf(s.block)
	for _, inst := range instances {
		if !add(inst.scope, inst) {
			return nil
		}
	}
	return keys
}

// constantPath returns the path that an expression gives if it needs only path.module and path.root, or "".
func (t *inventoryTrace) constantPath(f *frame, expr hclsyntax.Expression) string {
	paths := cty.ObjectVal(map[string]cty.Value{"module": cty.StringVal(f.module.dir), "root": cty.StringVal(t.loader.rootDir)})
	v, diags := expr.Value(&hcl.EvalContext{Variables: map[string]cty.Value{"path": paths}})
	name, isKnown := keyName(v)
	if diags.HasErrors() || !isKnown {
		return ""
	}
	return lang.Abs(f.module.dir, lang.Exact(name))
}

// ofTemplateTree returns what is read of the values for the templates in a source directory: all of them,
// and the facts that those name.
func (t *inventoryTrace) ofTemplateTree(source site) *demand.Demand {
	vars := demand.All()
	if source.attr == nil || !t.reaches(site{frame: source.frame, block: source.block, attr: source.block.attr("template_vars")}) {
		return vars
	}
	dir := t.constantPath(source.frame, source.attr.Expr)
	if dir == "" {
		return vars
	}
	_ = fs.WalkDir(t.loader.Files, lang.FSName(dir), func(name string, _ fs.DirEntry, _ error) error { // the resource reports what is wrong
		if !strings.HasSuffix(name, ".tmpl") {
			return nil
		}
		if _, parts, err := t.loader.files.TemplateParts("/" + name); err == nil {
			vars = demand.Union(vars, t.tracer(source).OfTemplate("/"+name, parts))
		}
		return nil
	})
	return vars
}
