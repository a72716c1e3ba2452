package config

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// maxInstances stops modules that multiply each other before they fill the memory.
const maxInstances = 100_000

// expansion is the instances of a block. It has none unless its status is known.
type expansion struct {
	status    status
	instances []*instance
	byKey     map[string]*instance // nil unless for_each was evaluated
}

// expand evaluates a block's when and for_each, once.
func (s *scope) expand(b *block) *expansion {
	if x := s.expansions[b]; x != nil {
		return x
	}
	// The cell is there to find a cycle, as in a for_each that reads its own block.
	s.named(blockAddress(b.Type, b.label()), forValue, b.DefRange(), func() result {
		s.expansions[b] = s.newExpansion(b)
		return valueOf(cty.True)
	})
	if x := s.expansions[b]; x != nil {
		return x
	}
	return &expansion{status: failed}
}

func (s *scope) newExpansion(b *block) *expansion {
	if b.kind == nil && b.callee == nil {
		return &expansion{status: failed} // reported when the module was read
	}
	whole := &instance{block: b, address: s.prefix + blockAddress(b.Type, b.label())}
	when := b.attr("when")
	hasKeys := b.attr("for_each") != nil
	whenPerKey := when != nil && hasKeys && s.usesEach(when.Expr)

	var (
		on     = !s.isOff()
		shaped shape
		keys   []string
	)
	if on && !whenPerKey {
		on, shaped = s.condition(when, nil)
	}
	if on && hasKeys && shaped.status == known {
		var ofKeys shape
		keys, ofKeys = s.keys(b)
		shaped.add(ofKeys)
	}
	whole.reads = shaped.reads
	switch {
	case (shaped.status == unknown && s.runsInPart()) || (s.call != nil && s.call.unshaped):
		whole.off = true
		whole.unshaped = true
	case shaped.status != known:
		return &expansion{status: shaped.status}
	case on && hasKeys:
		return s.expandKeys(whole, keys, whenPerKey)
	default:
		whole.off = !on
	}
	return &expansion{instances: []*instance{s.newInstance(whole)}}
}

// expandKeys makes an instance like whole for each key.
func (s *scope) expandKeys(whole *instance, keys []string, whenPerKey bool) *expansion {
	b := whole.block
	if s.instances+len(keys) > maxInstances {
		s.errorf(b.DefRange(), "Too many resources", "The states can declare %d resources and module calls.", maxInstances)
		return &expansion{status: failed}
	}
	x := &expansion{byKey: make(map[string]*instance, len(keys))}
	worst := known
	for _, key := range keys {
		inst := &instance{scope: s, block: b, key: key, address: whole.address + index(key), steps: []string{key}, reads: whole.reads}
		if whenPerKey {
			on, shaped := s.condition(b.attr("when"), inst)
			inst.reads = union(inst.reads, shaped.reads)
			inst.unshaped = shaped.status == unknown && s.runsInPart()
			inst.off = !on || inst.unshaped
			if !inst.unshaped {
				worst = max(worst, shaped.status)
			}
		}
		x.byKey[key] = s.newInstance(inst)
		x.instances = append(x.instances, inst)
	}
	if worst != known {
		return &expansion{status: worst}
	}
	return x
}

// condition decodes `when`, which may be nil. Unlike other arguments it cannot be null, since that would mean "on".
func (s *scope) condition(when *hclsyntax.Attribute, self *instance) (on bool, shaped shape) {
	var value *bool
	shaped = setting(s, when, self, &value)
	switch {
	case shaped.status == unknown && s.pass == supposingPass && s.eval(when.Expr, self, forValue).readsMachine():
		return true, shape{}
	case when == nil || shaped.status != known:
		return true, shaped
	case value == nil:
		s.errorf(when.Expr.Range(), "Invalid when", "It is null, but must be true or false.")
		return true, shape{status: failed}
	}
	return *value, shaped
}

func (s *scope) forEach(b *block, p purpose) result {
	attr := b.attr("for_each")
	return s.passed(blockAddress(b.Type, b.label())+".for_each", p, attr.NameRange, func(p purpose) result {
		return s.eval(attr.Expr, nil, p)
	})
}

// keys returns a block's instance keys. A list keeps its order; a map or a set is sorted.
func (s *scope) keys(b *block) ([]string, shape) {
	r := s.forEach(b, forValue)
	if r.failed {
		return nil, shape{status: failed}
	}
	rng := b.attr("for_each").Expr.Range()
	v, _ := r.value.Unmark()
	if !v.IsKnown() || (lang.IsSequence(v) && !v.IsWhollyKnown()) {
		return nil, shape{status: s.tooLate("for_each", rng, r)}
	}
	keys, problem := keysOf(r.value)
	if problem != "" {
		s.errorf(rng, "Invalid for_each", "%s", problem)
		return nil, shape{status: failed}
	}
	return keys, shape{reads: r.reads}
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
