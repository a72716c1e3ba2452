package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/demand"
	"trueup/internal/lang"
)

// The inventory is read, sent and recorded in parts: "self", "hosts", "groups", "hosts.NAME" and "groups.NAME".
const (
	inventoryRoot = "inventory"
	selfPart      = "self"
	hostsPart     = "hosts"
	groupsPart    = "groups"
)

// Member is a host, as states see it.
type Member struct {
	// Name and Address are empty for a machine that is known only by its own host name.
	Name, Address string
	// HasNoAddress means that the inventory's cannot be worked out. States read null then.
	HasNoAddress bool
	Groups       []string
	// Exports is an object, or cty.NilVal for an empty one.
	Exports cty.Value
}

func (m Member) value() cty.Value {
	exports := cty.EmptyObjectVal
	if m.Exports.Type() != cty.NilType {
		exports = asSent(m.Exports)
	}
	groups := cty.DynamicVal
	if m.Groups != nil {
		groups = stringsVal(m.Groups)
	}
	address := lang.ExactString(m.Address)
	if m.HasNoAddress {
		address = cty.NullVal(cty.DynamicPseudoType)
	}
	return cty.ObjectVal(map[string]cty.Value{
		"name": lang.ExactString(m.Name), "address": address, "groups": groups, "exports": exports,
	})
}

// asSent gives a value the types that it has after its way to another machine.
func asSent(v cty.Value) cty.Value {
	if v.IsNull() {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return demand.All().MapItems(v, func(_ *demand.Demand, item cty.Value) cty.Value { return asSent(item) })
}

// Fleet is the hosts and the groups that an inventory lists.
type Fleet struct {
	parts func() map[string]cty.Value
}

// NewFleet returns a Fleet that calls list once states read it. The hosts are in the order that each group has them in.
func NewFleet(list func() (hosts []Member, groups []string)) *Fleet {
	return &Fleet{parts: sync.OnceValue(func() map[string]cty.Value {
		members, names := list()
		hosts := map[string]cty.Value{}
		byGroup := map[string][]cty.Value{}
		for _, member := range members {
			host := member.value()
			hosts[member.Name] = host
			for _, group := range member.Groups {
				byGroup[group] = append(byGroup[group], host)
			}
		}
		groups := map[string]cty.Value{}
		for _, name := range slices.AppendSeq(names, maps.Keys(byGroup)) {
			groups[name] = cty.TupleVal(byGroup[name])
		}
		return map[string]cty.Value{hostsPart: cty.ObjectVal(hosts), groupsPart: cty.ObjectVal(groups)}
	})}
}

// part returns null for a host or a group that there is not.
func (f *Fleet) part(name string) cty.Value {
	kind, key, isOne := strings.Cut(name, ".")
	if !isOne {
		return f.parts()[kind]
	}
	return attributeOrNull(f.parts()[kind], key)
}

func attributeOrNull(v cty.Value, name string) cty.Value {
	if !v.Type().IsObjectType() || !v.Type().HasAttribute(name) {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return v.GetAttr(name)
}

// mapHosts cuts a part down to the hosts that d reads, and has each of them replaced.
func mapHosts(part string, v cty.Value, d *demand.Demand, replace func(d *demand.Demand, host cty.Value) cty.Value) cty.Value {
	ofEach := func(d *demand.Demand, hosts cty.Value) cty.Value { return d.MapItems(hosts, replace) }
	switch {
	case v.IsNull():
		return v
	case part == groupsPart:
		return d.MapItems(v, ofEach)
	case part == hostsPart || strings.HasPrefix(part, groupsPart+"."):
		return ofEach(d, v)
	}
	return replace(d, v)
}

// cutHost returns the attributes that d reads of a host. facts is cty.NilVal for a host without them.
func cutHost(d *demand.Demand, host, facts cty.Value) cty.Value {
	fields := map[string]cty.Value{}
	for name, v := range host.AsValueMap() {
		if inner := d.Of(name); inner != nil && name != demand.FactKey {
			fields[name] = inner.Cut(v)
		}
	}
	if facts.Type() != cty.NilType {
		fields[demand.FactKey] = d.OfFacts().Cut(facts)
	}
	return cty.ObjectVal(fields)
}

// Excerpt is as much of an inventory as one host's states can read. Its JSON is a stored format.
type Excerpt struct {
	// HasFleet means that there was an inventory.
	HasFleet bool `json:"has_fleet,omitempty"`
	// Parts has null for a host or a group that the inventory lacks.
	Parts map[string]json.RawMessage `json:"parts,omitempty"`
	// Unasked says, for a part that lacks its facts, which host could not be asked and why.
	Unasked map[string]string `json:"unasked,omitempty"`

	decoded map[string]cty.Value
}

// factsIn lists the facts that d reads, by their dotted names.
func factsIn(d *demand.Demand, all []string) (names []string) {
	for _, name := range all {
		read := d
		for step := range strings.SplitSeq(name, ".") {
			read = read.Of(step)
		}
		if read != nil {
			names = append(names, name)
		}
	}
	return names
}

// nestFacts makes an object of facts that are given by their dotted names.
func nestFacts(names []string, value func(name string) cty.Value) cty.Value {
	var all tree
	for _, name := range names {
		leaf := &all
		for step := range strings.SplitSeq(name, ".") {
			leaf = leaf.at(step)
		}
		leaf.set(value(name))
	}
	return cty.ObjectVal(all.fields())
}

// listedFact returns a fact that the inventory knows, and the host does not.
func listedFact(host cty.Value, name string) (cty.Value, bool) {
	switch name {
	case "groups":
		return host.GetAttr("groups"), true
	case "inventory_name":
		return host.GetAttr("name"), true
	}
	return cty.NilVal, false
}
