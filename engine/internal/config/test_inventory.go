package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// useInventory gives the module the test's hosts, and returns the facts that follow from which of them it is.
func (t *Trial) useInventory() map[string]cty.Value {
	l := t.loader
	hosts, groups, err := t.readInventory()
	if err != nil {
		l.errorf(t.rangeOf("inventory"), "Invalid inventory", "%s", diag.Sentence(err))
		return nil
	}
	if t.block.Body.Attributes["inventory"] != nil {
		l.Inputs.Fleet = NewFleet(func() ([]Member, []string) { return hosts, groups })
	}
	byName := map[string]Member{}
	for _, h := range hosts {
		byName[h.Name] = h
	}
	t.useHostFacts(byName)
	if t.block.Body.Attributes["host"] == nil {
		return nil
	}
	name, _ := keyName(t.constant("host"))
	self, isListed := byName[name]
	if !isListed {
		l.errorf(t.rangeOf("host"), "Invalid host", "%s", diag.NotAmong("The test's inventory has no host", name, maps.Keys(byName)))
		return nil
	}
	l.Inputs.Self = self
	l.Inputs.Name = name
	l.Inputs.Groups = self.Groups
	ownGroups, _ := l.facts.groups(nil) // a list of strings always converts
	return map[string]cty.Value{"groups": ownGroups, "inventory_name": cty.StringVal(name)}
}

// useHostFacts gives the other hosts the usual facts, and over those the test's host_facts.
func (t *Trial) useHostFacts(hosts map[string]Member) {
	l := t.loader
	given := map[string]map[string]cty.Value{}
	for name, v := range t.object("host_facts") {
		if _, isListed := hosts[name]; !isListed {
			l.errorf(t.rangeOf("host_facts"), "Invalid host_facts", "%s", diag.NotAmong("The test's inventory has no host", name, maps.Keys(hosts)))
		} else if v.IsMarked() || !lang.IsMapping(v) {
			l.errorf(t.rangeOf("host_facts"), "Invalid host_facts", "Those of %s must be an object.", name)
		} else {
			given[name] = l.facts.overUsual(v.AsValueMap(), t.rangeOf("host_facts"))
		}
	}
	usual := usualFacts()
	l.inventory.factsOfTest = func(host, name string) (cty.Value, bool) {
		facts := given[host]
		if facts == nil {
			facts = usual
		}
		v, isGiven := facts[name]
		return v, isGiven
	}
}

// readInventory reads the file that the test names, or the hosts that it writes out.
func (t *Trial) readInventory() (hosts []Member, groups []string, err error) {
	v := t.constant("inventory")
	if v.IsNull() || !v.IsKnown() {
		return nil, nil, nil
	}
	if path, isText := keyName(v); isText && t.loader.ReadInventory != nil {
		return t.loader.ReadInventory(lang.Abs(t.loader.Path, lang.Exact(path)))
	}
	fields, err := fieldsOf(v, "hosts", "groups")
	if err != nil {
		return nil, nil, fmt.Errorf("it is the path of an inventory, or an object: %w", err)
	}
	if listed, isGiven := fields["groups"]; isGiven {
		if err := resource.DecodeInto(&groups, listed); err != nil {
			return nil, nil, fmt.Errorf("groups: %w", err)
		}
	}
	written, isGiven := fields["hosts"]
	if !isGiven {
		return nil, groups, nil
	}
	if !lang.IsMapping(written) {
		return nil, nil, errors.New("hosts is an object with a key for each host")
	}
	for name, host := range written.Elements() {
		member, err := writtenMember(lang.Text(name), host)
		if err != nil {
			return nil, nil, fmt.Errorf("the host %s: %w", member.Name, err)
		}
		hosts = append(hosts, member)
	}
	return hosts, groups, nil
}

func writtenMember(name string, v cty.Value) (Member, error) {
	member := Member{Name: name, Address: name, Groups: []string{}}
	fields, err := fieldsOf(v, "address", "groups", "exports")
	if address, isGiven := fields["address"]; isGiven {
		err = errors.Join(err, resource.DecodeInto(&member.Address, address))
	}
	if groups, isGiven := fields["groups"]; isGiven {
		err = errors.Join(err, resource.DecodeInto(&member.Groups, groups))
	}
	if exports, isGiven := fields["exports"]; isGiven {
		member.Exports = exports
		if !lang.IsMapping(exports) {
			err = errors.New("exports must be an object")
		}
	}
	return member, err
}

// fieldsOf returns the attributes of an object that may have only the given ones.
func fieldsOf(v cty.Value, allowed ...string) (map[string]cty.Value, error) {
	if v.ContainsMarked() || !lang.IsMapping(v) {
		return nil, errors.New("this is no object, or has something sensitive")
	}
	fields := v.AsValueMap()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(allowed, name) {
			return nil, errors.New(diag.NotAmong("there is no attribute", name, slices.Values(allowed)))
		}
	}
	return fields, nil
}
