package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// States that are for other machines are parsed once, and then evaluated again: in full for each kind of
// host, with what differs among those hosts unknown, and for each host only where that was read.

// selfStandIn is what a value reads that depends on which of several hosts it is for.
const selfStandIn = "the host's name"

// maxListPerHost is the longest list of hosts that is evaluated again for each host. A longer one is
// unknown then, or the check of a fleet would take quadratic time.
const maxListPerHost = 64

// pass is the way in which the states are being evaluated.
type pass int

const (
	fullPass pass = iota
	// differingPass evaluates only the blocks that an earlier pass could not, since they differ between hosts.
	differingPass
	// supposingPass takes a block for on if only the machine can decide its `when`.
	supposingPass
)

// Variation says what a load has left open, because it differs between the hosts that it is for.
type Variation struct {
	// ReadsSelf means that the states read inventory.self, and HasOpenShape that the graph or what they
	// need of the inventory differs between the hosts. IsShapedByName means that it does so by their names.
	ReadsSelf, HasOpenShape, IsShapedByName bool

	exprs map[hclsyntax.Expression]bool
}

// differing returns an unknown value that each host has its own of.
func (l *loader) differing(name string) result {
	r := l.unknowable(name)
	r.reads[0].differs = true
	if l.variation.exprs == nil {
		l.variation.exprs = map[hclsyntax.Expression]bool{}
	}
	l.variation.ReadsSelf = l.variation.ReadsSelf || !strings.HasPrefix(name, "var.")
	return r
}

func (r result) differs() bool {
	return slices.ContainsFunc(r.reads, func(i *instance) bool { return i.differs })
}

// readsMachine reports whether a value is unknown for lack of a machine's facts or files.
func (r result) readsMachine() bool {
	return slices.ContainsFunc(r.reads, func(i *instance) bool { return i.standsIn && !i.differs && !strings.HasPrefix(i.address, "var.") })
}

// noteDiffering notes an expression that each host must have evaluated again.
func (l *loader) noteDiffering(expr hclsyntax.Expression, r result) {
	if l.variation.exprs != nil && r.differs() {
		l.variation.exprs[expr] = true
	}
}

// noteOpenShape is told of each unknown value that shapes the graph.
func (l *loader) noteOpenShape(r result) {
	v := l.variation
	v.HasOpenShape = v.HasOpenShape || r.differs()
	v.IsShapedByName = v.IsShapedByName || slices.ContainsFunc(r.reads, func(i *instance) bool { return i.address == selfStandIn })
}

// Variation is complete once Needs has been called.
func (c *Config) Variation() Variation { return *c.variation }

// hidesList reports whether this pass takes some hosts of the inventory for unknown.
func (l *loader) hidesList(hosts cty.Value, isIndexed bool) bool {
	if l.Inputs.IsSupposed && lang.IsSequence(hosts) && hosts.LengthInt() == 0 { // the group may get hosts along with this one
		return true
	}
	if l.pass != differingPass || isIndexed {
		return false
	}
	return l.files.Memo.Items(hosts) > maxListPerHost*len(hostAttributes)
}

// Again evaluates states that have loaded once more, with other inputs. Of all the Configs that come of one
// load, only the latest can evaluate anything.
func (c *Config) Again(inputs Inputs) (*Config, hcl.Diagnostics) {
	c.loader.restart(inputs, fullPass)
	return c.loader.evaluate(c.root.module)
}

// Suppose is Again, in which a block is on if only the machine can decide that. Blocks that exclude each other may
// then all be on, so only its faults are of use.
func (c *Config) Suppose(inputs Inputs) hcl.Diagnostics {
	c.loader.restart(inputs, supposingPass)
	_, diags := c.loader.evaluate(c.root.module)
	return diags
}

// AgainWhereDiffering is Again for the values, and for those blocks that c has left open. The result has only
// their resources, and no edges.
func (c *Config) AgainWhereDiffering(inputs Inputs) (*Config, hcl.Diagnostics) {
	l := c.loader
	l.restart(inputs, differingPass)
	own := l.newConfig(c.root.module)
	own.root.declareDiffering(own, c.variation.exprs)
	return own, l.takeDiags()
}

func (l *loader) restart(inputs Inputs, p pass) {
	l.Inputs = inputs
	l.pass = p
	l.diags = nil
	l.instances = 0
	l.variation = &Variation{}
	l.libraryScopes = map[*module]*scope{}
	l.files.Memo.FilesMayHaveChanged() // so that each pass names the files that it reads
}

func (s *scope) declareDiffering(c *Config, differing map[hclsyntax.Expression]bool) {
	s.checkValues()
	for _, b := range s.module.blocks {
		differs := func(name string) bool { return b.attr(name) != nil && differing[b.attr(name).Expr] }
		isOpen := slices.ContainsFunc(slices.Collect(maps.Keys(b.Body.Attributes)), differs)
		if b.callee == nil && !isOpen {
			continue
		}
		for _, inst := range s.expand(b).instances {
			switch {
			case inst.off:
			case inst.child == nil || differs("when") || differs("for_each"):
				inst.declare(c, inherited{})
			default:
				inst.common(inherited{})
				inst.child.declareDiffering(c, differing)
			}
		}
	}
}

// Shape returns a text that is the same for states which have the same blocks on.
func (c *Config) Shape() string {
	blocks := map[string]bool{}
	for _, r := range c.Resources {
		if !r.Off {
			blocks[r.BlockAddress()] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(blocks)), "\n")
}

// allowForMore makes unknown what a file of values that has not been read may give the root module's variables.
func (l *loader) allowForMore(m *module, inputs map[string]input) {
	for name, v := range m.variables {
		in, isGiven := inputs[name]
		open := l.unknowable("var." + name)
		switch {
		case isGiven && !in.failed:
			in.value = withMoreKeys(in.value, v.typ)
			if !in.value.IsWhollyKnown() {
				in.reads = union(in.reads, open.reads)
			}
			inputs[name] = in
		case !isGiven && (v.fallback == nil || v.sensitive || isPlaceholder(v.fallback.value)):
			inputs[name] = input{result: open}
		}
	}
}

// isPlaceholder reports whether a default is null or empty, and so likely to be replaced.
func isPlaceholder(v cty.Value) bool {
	v, _ = v.Unmark()
	return v.IsNull() || v.RawEquals(cty.StringVal("")) || ((lang.IsMapping(v) || lang.IsSequence(v)) && v.LengthInt() == 0)
}

// withMoreKeys returns a value as it may be once another has been merged over it. Of an object of a declared
// type, only the attributes that it lacks are unknown.
func withMoreKeys(v cty.Value, want cty.Type) cty.Value {
	plain, marks := v.Unmark()
	if !plain.IsKnown() || !lang.IsMapping(plain) {
		return v
	}
	if !want.IsObjectType() {
		return cty.DynamicVal
	}
	fields := map[string]cty.Value{}
	maps.Copy(fields, plain.AsValueMap())
	for name, attribute := range want.AttributeTypes() {
		if given, exists := fields[name]; exists {
			fields[name] = withMoreKeys(given, attribute)
		} else {
			fields[name] = cty.DynamicVal
		}
	}
	return cty.ObjectVal(fields).WithMarks(marks)
}
