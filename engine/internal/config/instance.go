package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// maxInstances stops modules that multiply each other before they fill the memory.
const maxInstances = 100_000

// instance is a resource or a module call, after for_each.
type instance struct {
	scope   *scope
	block   *block
	key     string
	address string
	steps   []string
	off     bool
	// unshaped means that it is off only because its when or for_each cannot be told. standsIn means
	// that it is no block, but what an unknowable value reads.
	unshaped, standsIn bool
	// reads are what its when and for_each read.
	reads []*instance

	resource *Resource // of a resource block
	child    *scope    // of a module call
	args     map[string]*cell
}

// expansion is the instances of a block.
type expansion struct {
	cell
	instances []*instance
	byKey     map[string]*instance // nil unless for_each was evaluated
}

// expand evaluates a block's when and for_each, once.
func (s *scope) expand(b *block) *expansion {
	x := s.expansions[b]
	if x == nil {
		x = &expansion{}
		s.expansions[b] = x
	} else if x.settled && !x.failed {
		return x
	}
	address := s.prefix + blockAddress(b.Type, b.label())
	if s.fill(&x.cell, address, b.DefRange(), func() result { s.populate(x, b, address); return known(cty.True) }).failed {
		return &expansion{cell: cell{result: failure()}}
	}
	return x
}

func (s *scope) populate(x *expansion, b *block, address string) {
	if b.kind == nil && b.callee == nil {
		s.failures++ // reported when the module was read
		return
	}
	when := b.attr("when")
	forEach := b.attr("for_each")
	perKey := when != nil && s.usesEach(when.Expr)
	on := !s.isOff()
	before := s.failures
	var reads []*instance
	if on && (!perKey || forEach == nil) {
		reads = s.condition(when, nil, &on)
	}
	var (
		keys     []string
		keyReads []*instance
	)
	if on && forEach != nil && s.failures == before {
		keys, keyReads = s.keys(b)
	}
	unshaped := (s.failures != before && s.runsInPart()) || (s.call != nil && s.call.unshaped)
	if unshaped { // any error has been reported, and nothing else need fail with it
		s.failures = before
		on = false
	}
	if s.failures != before {
		return
	}
	if !on || forEach == nil {
		x.instances = []*instance{s.newInstance(&instance{block: b, address: address, off: !on, unshaped: unshaped, reads: reads})}
		return
	}
	if s.instances+len(keys) > maxInstances {
		s.errorf(b.DefRange(), "Too many resources", "The states can declare %d resources and module calls.", maxInstances)
		return
	}
	reads = union(reads, keyReads)
	x.byKey = make(map[string]*instance, len(keys))
	for _, key := range keys {
		inst := &instance{scope: s, block: b, key: key, address: address + index(key), steps: []string{key}, reads: reads}
		if perKey {
			keyOn := true
			inst.reads = union(reads, s.condition(when, inst, &keyOn))
			inst.off = !keyOn
			if s.failures != before && s.runsInPart() {
				s.failures = before
				inst.off = true
				inst.unshaped = true
			}
		}
		x.byKey[key] = s.newInstance(inst)
		x.instances = append(x.instances, inst)
	}
}

// condition decodes `when`, which unlike other arguments cannot be null: that would mean "on".
func (s *scope) condition(when *hclsyntax.Attribute, self *instance, on *bool) []*instance {
	if when == nil {
		return nil
	}
	var value *bool
	before := s.failures
	reads := s.setting(when, self, &value)
	if value != nil {
		*on = *value
	} else if s.failures == before {
		s.errorf(when.Expr.Range(), "Invalid when", "It is null, but must be true or false.")
	}
	return reads
}

func (s *scope) newInstance(inst *instance) *instance {
	s.instances++
	b := inst.block
	inst.scope = s
	var outer []string
	if s.call != nil {
		outer = s.call.steps
	}
	inst.steps = slices.Concat(outer, []string{b.Type, cty.NormalizeString(b.label())}, inst.steps)
	if b.kind == nil {
		inst.child = s.newScope(b.callee, inst)
	} else {
		inst.resource = &Resource{Address: inst.address, Steps: inst.steps, Type: b.kind, Range: b.DefRange(), Off: inst.off, Unshaped: inst.unshaped, instance: inst}
	}
	return inst
}

func (s *scope) forEach(b *block, p purpose) result {
	attr := b.attr("for_each")
	return s.passed(blockAddress(b.Type, b.label())+".for_each", p, attr.NameRange, func(p purpose) result {
		return s.eval(attr.Expr, nil, p)
	})
}

// keys returns a block's instance keys. A list keeps its order; a map or a set is sorted.
func (s *scope) keys(b *block) (keys []string, reads []*instance) {
	r := s.forEach(b, forValue)
	rng := b.attr("for_each").Expr.Range()
	v, _ := r.value.Unmark()
	switch {
	case r.failed:
	case !v.IsKnown() || (lang.IsSequence(v) && !v.IsWhollyKnown()):
		s.tooLate("for_each", rng, r)
	default:
		var problem string
		keys, problem = keysOf(r.value)
		if problem != "" {
			s.errorf(rng, "Invalid for_each", "%s", problem)
		}
	}
	return keys, r.reads
}

func keysOf(v cty.Value) (keys []string, problem string) {
	switch {
	case v.IsMarked() || (lang.IsSequence(v) && lang.IsSensitive(v)):
		return nil, "Its keys would show in addresses, so they cannot be sensitive. Loop over nonsensitive(keys(…)) and look the values up."
	case lang.IsMapping(v):
		return slices.Sorted(maps.Keys(v.AsValueMap())), ""
	case !lang.IsSequence(v):
		return nil, "It takes a map, or a list or set of strings."
	}
	seen := map[string]bool{}
	for _, item := range v.Elements() {
		key, ok := keyName(item)
		if !ok {
			return nil, "A list or set must hold strings. For other values, make a map: { for x in list : x.name => x }."
		}
		if seen[key] {
			return nil, "It holds " + index(key) + " twice. Use distinct() if that is expected."
		}
		seen[key] = true
		keys = append(keys, key)
	}
	return keys, ""
}

func (i *instance) eachValue(p purpose) result {
	r := i.scope.forEach(i.block, p)
	switch {
	case r.failed:
	case r.value.Type().IsObjectType():
		r.value = r.value.GetAttr(i.key)
	case r.value.Type().IsMapType():
		r.value = r.value.Index(cty.StringVal(i.key))
	default:
		r.value = cty.StringVal(i.key)
	}
	return r
}

// arg evaluates one of a resource's own arguments. One that is left out has its default, or is null.
func (i *instance) arg(field resource.Field) result {
	r := known(cty.NullVal(cty.DynamicPseudoType))
	if attr := i.block.attr(field.Name); attr != nil {
		if i.args == nil {
			i.args = map[string]*cell{}
		}
		if i.args[field.Name] == nil {
			i.args[field.Name] = &cell{}
		}
		r = i.scope.fill(i.args[field.Name], i.address+"."+field.Name, attr.NameRange, func() result {
			r := i.scope.eval(attr.Expr, i, forValue)
			if field.Secret && !r.value.IsNull() {
				r.value = i.scope.secrets.Mark(r.value)
			}
			return r
		})
	}
	if r.value.IsNull() && field.Label {
		r.value = cty.StringVal(i.block.label())
	} else if r.value.IsNull() && field.Default != "" {
		r.value = cty.StringVal(field.Default)
	}
	return r
}

func (i *instance) has(name string) bool {
	if i.child != nil {
		return i.child.module.outputs[name] != nil
	}
	return slices.Contains(attributeNames(i.block.kind), name)
}

// wholeNames are the attributes of an instance that is read as a whole: its outputs and its name.
func (i *instance) wholeNames() []string {
	if i.child != nil {
		return slices.Sorted(maps.Keys(i.child.module.outputs))
	}
	names := resource.Names(i.block.kind.Outputs())
	for _, field := range i.block.kind.Args() {
		if field.Label {
			names = append(names, field.Name)
		}
	}
	return names
}

// attribute reads a module's output, or a resource's output or argument.
func (i *instance) attribute(name string) result {
	switch {
	case i.unshaped:
		return i.scope.unknowable(i.address)
	case i.off:
		return known(cty.NullVal(cty.DynamicPseudoType))
	case i.child != nil:
		return i.child.output(name)
	}
	output, isOutput := resource.Find(i.block.kind.Outputs(), name)
	if field, isArg := resource.Find(i.block.kind.Args(), name); isArg && (!isOutput || output.Same) {
		r := i.arg(field)
		if text, ok := keyName(r.value); ok && field.Path {
			r.value = cty.StringVal(resource.Origin{Dir: i.scope.module.dir}.Abs(text))
		} else if typed, err := convert.Convert(r.value, valueType(field.Go.Type)); err == nil {
			r.value = typed
		}
		if !isOutput || !r.value.IsNull() {
			return r
		}
	}
	if i.scope.epoch == 0 {
		i.resource.Read = true
	}
	if v, ok := i.resource.outputs[name]; ok {
		return known(v)
	}
	return known(cty.UnknownVal(valueType(output.Go.Type)))
}

// members are the resources that a reference to the instance stands for.
func (i *instance) members() []*Resource {
	switch {
	case i.child != nil:
		return i.child.resources
	case i.off && !i.unshaped:
		return nil
	}
	return []*Resource{i.resource}
}

// waitsFor names the instances among reads whose outputs are not known.
func waitsFor(reads []*instance) string {
	var names []string
	for _, i := range reads {
		if i.standsIn || (i.resource != nil && i.resource.Read && i.resource.outputs == nil) {
			names = append(names, i.address)
		}
	}
	if len(names) > 3 {
		names = append(names[:3], "others")
	}
	return strings.Join(names, ", ")
}

func (i *instance) rangeOf(arg string) hcl.Range {
	if attr := i.block.attr(arg); attr != nil {
		return attr.Expr.Range()
	}
	return i.block.DefRange()
}
