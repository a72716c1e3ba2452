package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/demand"
	"trueup/internal/diag"
	"trueup/internal/lang"
)

// inventoryView gives expressions the hosts that they name. An expression is given only what it can read,
// also where the whole inventory is at hand, so that it has the same value in a push and in a pull.
type inventoryView struct {
	// isNamed means that some expression names it. Only then is there a trace, which takes every block for on.
	isNamed bool
	trace   *inventoryTrace
	// parts are as they were found, and cuts as expressions are given them.
	parts map[string]cty.Value
	cuts  map[partRead]cut
	// factsOfTest has the facts of a test's other hosts, by host and by dotted name.
	factsOfTest func(host, name string) (cty.Value, bool)

	// mu is for parts, which FactsRead reads without the loader's lock.
	mu sync.Mutex
}

// cut is a part as an expression is given it, or else what is wrong with reading it.
type cut struct {
	result
	summary, problem string
}

var hostAttributes = []string{"name", "address", "groups", "exports", demand.FactKey}

// isInventory reports whether a name in the module is the inventory. Blocks of a type of that name hide it.
func (m *module) isInventory(name string) bool { return name == inventoryRoot && m.named[name] == nil }

// check returns what is wrong with a reference as it is written, or "".
func (v *inventoryView) check(l *loader, ref reference) string {
	v.isNamed = true
	kind, isNamed := ref.literal(1)
	attributeAt := map[string]int{selfPart: 2, hostsPart: 3, groupsPart: 4}
	position, isKind := attributeAt[kind]
	if !isNamed || !isKind {
		return "There are only inventory.self, inventory.hosts and inventory.groups."
	}
	attribute, isNamed := ref.literal(position)
	switch {
	case !isNamed:
	case attribute == "values":
		return "A host's values are its own. Give what other hosts may read as its exports."
	case !slices.Contains(hostAttributes, attribute):
		return diag.NotAmong("A host has no attribute", attribute, slices.Values(hostAttributes))
	case attribute == demand.FactKey:
		return l.facts.check(ref[position:])
	}
	return ""
}

// prepareInventory traces states that name the inventory.
func (l *loader) prepareInventory(root *module) {
	if !l.inventory.isNamed {
		return
	}
	l.inventory.trace = l.traceInventory(root, nil)
	l.files.Memo.HoldsHosts()
}

// isUnneeded reports whether a local or an output is to be evaluated only if something reads it, since
// this machine may lack what it reads of the inventory.
func (l *loader) isUnneeded(attr *hclsyntax.Attribute) bool {
	trace := l.inventory.trace
	if trace == nil || !trace.unneeded[attr] {
		return false
	}
	return l.Inputs.Fleet == nil || (l.Elsewhere == nil && trace.total.NamedFacts() != nil)
}

// demandAt returns what the expression that a reference is in can read of the inventory.
func (l *loader) demandAt(ref reference) *demand.Demand {
	var traced *demand.Demand
	if l.inventory.trace != nil {
		traced = l.inventory.trace.byPlace[ref[0].rng]
	}
	// A test's assertions can read anything.
	if traced == nil || l.facts.ofTest != nil {
		return demand.Union(traced, demand.All())
	}
	return traced
}

// supplyInventory adds the part of the inventory that ref names to the tree.
func (e *evaluation) supplyInventory(t *tree, ref reference) {
	part, _ := ref.literal(1)
	read := e.demandAt(ref).Of(part)
	t = t.at(part)
	if part != selfPart && !e.hasFleet() {
		e.errorf(ref.rng(), "No inventory", "There is none to read inventory.%s from. %s", part, e.howToGiveInventory())
		e.take(t, failure())
		return
	}
	kind := part
	key, isOne := e.name(ref, 2)
	isOne = isOne && part != selfPart
	if isOne {
		part += "." + key
		read = read.Of(key)
	}
	c := e.cutOf(part, read, ref.rng())
	switch {
	case c.problem != "":
		e.errorf(ref.rng(), c.summary, "%s", c.problem)
		e.take(t, failure())
		return
	case isOne && c.value.IsNull():
		e.gaps = append(e.gaps, gap{ref[2].rng, func() string { return e.notInInventory(kind, key) }})
		return
	case isOne:
		t = t.at(key)
	}
	if isOne && kind == groupsPart {
		e.warnIfUnlisted(key, ref.rng())
	}
	isIndexed := len(ref) > 3 || (isOne && kind == hostsPart)
	if kind != selfPart && e.hidesList(c.value, isIndexed) {
		c.result = e.unknowable(inventoryRoot + "." + part)
	}
	e.take(t, c.result)
}

func (l *loader) hasFleet() bool {
	return l.Inputs.Fleet != nil || (l.Inputs.Excerpt != nil && l.Inputs.Excerpt.HasFleet)
}

func (l *loader) howToGiveInventory() string {
	if l.facts.ofTest != nil {
		return "Give the test an inventory."
	}
	return "Give --inventory, or keep an inventory.hcl among the states."
}

func (l *loader) notInInventory(kind, name string) string {
	what := "The inventory has no " + strings.TrimSuffix(kind, "s")
	if l.Inputs.Fleet == nil {
		return fmt.Sprintf("%s %q.", what, name)
	}
	return diag.NotAmong(what, name, maps.Keys(l.Inputs.Fleet.part(kind).Type().AttributeTypes()))
}

// warnIfUnlisted tells a host that is in a group only by a wildcard that the group's list lacks it.
func (l *loader) warnIfUnlisted(group string, rng hcl.Range) {
	if l.Elsewhere == nil && l.epoch == 0 && l.Inputs.Name == "" && slices.Contains(l.Inputs.Groups, group) {
		l.report(hcl.Diagnostics{{
			Severity: hcl.DiagWarning, Summary: "This host is not in inventory.groups." + group, Subject: &rng,
			Detail: "The group matches its name, but a list has only the hosts that the inventory names. Give it a host block.",
		}})
	}
}

// cutOf returns what is read of a part. It is null for a host or a group that the inventory lacks.
func (l *loader) cutOf(part string, read *demand.Demand, rng hcl.Range) cut {
	key := partRead{part: part, read: read.String()}
	if c, done := l.inventory.cuts[key]; done {
		return c
	}
	whole, problem := l.findPart(part)
	if problem != "" {
		return cut{summary: "Cannot read the inventory", problem: problem}
	}
	var c cut
	if read.NamedFacts() != nil && l.Inputs.Excerpt != nil {
		c.summary = "Cannot ask for a fact"
		c.problem = l.Inputs.Excerpt.whyUnasked(part)
	}
	c.value = mapHosts(part, whole, read, func(d *demand.Demand, host cty.Value) cty.Value {
		if part == selfPart {
			host = l.completeSelf(host, d, rng, &c)
		}
		if d.OfFacts() == nil {
			return cutHost(d, host, cty.NilVal)
		}
		if d.Compared {
			c.summary = "Hosts are compared whole"
			c.problem = "Their facts are read too, and only some of them have those. Compare their names."
		}
		return cutHost(d, host, l.factsOfHost(host, part == selfPart, d.OfFacts(), rng, &c))
	})
	c.reads = distinct(c.reads)
	if l.inventory.cuts == nil {
		l.inventory.cuts = map[partRead]cut{}
	}
	if part != selfPart || l.Elsewhere == nil { // a check takes one host after another
		l.inventory.cuts[key] = c
	}
	return c
}

func (c *cut) add(r result) cty.Value {
	c.reads = append(c.reads, r.reads...)
	c.failed = c.failed || r.failed
	return r.value
}

// whyUnasked says why a part, or one that it is made of, lacks its facts, or returns "".
func (x *Excerpt) whyUnasked(part string) string {
	if kind, _, isOne := strings.Cut(part, "."); isOne && x.Parts[part] == nil {
		return x.Unasked[kind]
	}
	for _, name := range slices.Sorted(maps.Keys(x.Unasked)) {
		if name == part || strings.HasPrefix(name, part+".") {
			return x.Unasked[name]
		}
	}
	return ""
}

// completeSelf fills in what the inputs leave open of the machine itself.
func (l *loader) completeSelf(self cty.Value, d *demand.Demand, rng hcl.Range, c *cut) cty.Value {
	fields := self.AsValueMap()
	for name, v := range fields {
		switch isBlank := v.RawEquals(cty.StringVal("")); {
		case d.Of(name) == nil, v.IsKnown() && !isBlank:
		case l.Elsewhere != nil && isBlank:
			fields[name] = c.add(l.differing(selfStandIn))
		case l.Elsewhere != nil:
			fields[name] = c.add(l.differing("inventory.self." + name))
		default:
			fields[name] = c.add(l.facts.named("hostname", rng))
		}
	}
	return cty.ObjectVal(fields)
}

// factsOfHost returns the facts that d reads of a host, or cty.NilVal if it has come without them.
func (l *loader) factsOfHost(host cty.Value, isSelf bool, d *demand.Demand, rng hcl.Range, c *cut) cty.Value {
	if host.Type().HasAttribute(demand.FactKey) {
		return host.GetAttr(demand.FactKey)
	}
	if !isSelf && (l.Inputs.Fleet == nil || !host.Type().HasAttribute("name") || !host.Type().HasAttribute("groups")) {
		return cty.NilVal
	}
	hostName, _ := keyName(host.GetAttr("name"))
	isSelf = isSelf || (l.Elsewhere == nil && hostName == l.Inputs.Name)
	return nestFacts(factsIn(d, l.facts.names()), func(name string) cty.Value {
		if isSelf {
			return c.add(l.facts.named(name, rng))
		}
		if v, isListed := listedFact(host, name); isListed {
			return v
		}
		if l.Elsewhere != nil {
			return c.add(l.unknowable("the facts of other hosts"))
		}
		problem := onlyInPush(hostName)
		if l.inventory.factsOfTest != nil {
			v, isGiven := l.inventory.factsOfTest(hostName, name)
			if isGiven {
				return v
			}
			problem = fmt.Sprintf("The test's host_facts must give fact.%s of %s.", name, hostName)
		}
		c.summary = "Cannot ask for a fact"
		c.problem = cmp.Or(c.problem, problem)
		return cty.DynamicVal
	})
}

// findPart returns a part of the inventory, or else why it is not to be had.
func (l *loader) findPart(part string) (whole cty.Value, problem string) {
	v := &l.inventory
	if found, done := v.parts[part]; done {
		return found, ""
	}
	switch earlier := l.Facts[inventoryRoot+"."+part]; {
	case earlier != nil:
		whole, problem = decodePart(earlier)
	case l.Inputs.Excerpt != nil:
		whole, problem = l.Inputs.Excerpt.part(part)
	case part == selfPart:
		self := l.Inputs.Self
		if self.Groups == nil && l.Elsewhere == nil {
			self.Groups = []string{}
		}
		whole = self.value()
	default:
		whole = l.Inputs.Fleet.part(part)
	}
	if problem != "" || l.Elsewhere != nil {
		return whole, problem
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.parts == nil {
		v.parts = map[string]cty.Value{}
	}
	v.parts[part] = whole
	return whole, ""
}

func decodePart(data json.RawMessage) (cty.Value, string) {
	v, err := lang.DecodeJSON(data)
	if err != nil {
		return cty.NilVal, "What has come of it is damaged: " + diag.Sentence(err)
	}
	return v, ""
}

// part returns a part that has been sent, by itself or within a larger one. Of all hosts or all groups, it
// returns those that have been sent.
func (x *Excerpt) part(name string) (cty.Value, string) {
	kind, key, isOne := strings.Cut(name, ".")
	switch {
	case (isOne || name == selfPart) && x.Parts[name] != nil:
		return decodePart(x.Parts[name])
	case isOne && x.Parts[kind] != nil:
		all, problem := x.decodeAll(kind)
		return attributeOrNull(all, key), problem
	case isOne || name == selfPart:
		return cty.NilVal, "inventory." + name + " has not been sent to this machine, since nothing read it with the values that the states were checked with."
	}
	all, problem := x.decodeAll(kind)
	fields := map[string]cty.Value{}
	maps.Copy(fields, all.AsValueMap())
	for other, data := range x.Parts {
		if key, isWithin := strings.CutPrefix(other, kind+"."); isWithin && problem == "" && string(data) != "null" {
			fields[key], problem = decodePart(data)
		}
	}
	if problem != "" {
		return cty.NilVal, problem
	}
	return cty.ObjectVal(fields), ""
}

// decodeAll returns what has been sent of all hosts or all groups alike. It decodes that once.
func (x *Excerpt) decodeAll(kind string) (cty.Value, string) {
	if x.Parts[kind] == nil {
		return cty.EmptyObjectVal, ""
	}
	if all, done := x.decoded[kind]; done {
		return all, ""
	}
	all, problem := decodePart(x.Parts[kind])
	if problem != "" {
		return cty.EmptyObjectVal, problem
	}
	if x.decoded == nil {
		x.decoded = map[string]cty.Value{}
	}
	x.decoded[kind] = all
	return all, ""
}

// addRead adds the parts that the states have read to a record of what they have read of the machine.
func (v *inventoryView) addRead(read map[string]json.RawMessage) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for part, whole := range v.parts {
		if data, err := lang.EncodeJSON(whole); err == nil {
			read[inventoryRoot+"."+part] = data
		}
	}
}
