package job

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
)

// fleetCheck checks states for many hosts, and finds what each must be sent. They are parsed once. Each role,
// which is the hosts with the same groups, has them evaluated once, with what differs among its hosts unknown.
// Each distinct set of values then has only that evaluated which was left open.
type fleetCheck struct {
	Packing
	// pack loads the states from a new bundle.
	pack      func(engine.Inputs) (*packedStates, []diag.Diagnostic)
	faults    faults
	selection selectionCheck
	// addresses are those of the resources that are on for some host.
	addresses map[string]bool
}

// checkedHost is a host, and what its check has found.
type checkedHost struct {
	inventory.Host
	// label is what messages call it.
	label  string
	inputs engine.Inputs
	cargo  Cargo
	needs  engine.Needs
}

func (t *Tree) newCheckedHost(h inventory.Host, p Packing) *checkedHost {
	checked := &checkedHost{Host: h, label: h.Name, inputs: t.InputsFor(h)}
	checked.inputs.IsOneHost = !p.ForImage && h.Name != ""
	// An inventory that has only groups has no host to check, and one without a group would lack their values.
	checked.inputs.IsIncomplete = checked.inputs.IsIncomplete || (h.Name == "" && p.supposed != nil)
	return checked
}

func (t *Tree) newSupposedHost(h inventory.Host) *checkedHost {
	checked := &checkedHost{Host: h, label: "any host that joins the group " + h.Groups[len(h.Groups)-1], inputs: t.InputsFor(h)}
	checked.inputs.IsIncomplete = true
	checked.inputs.IsSupposed = true
	return checked
}

func newFleetCheck(p Packing, pack func(engine.Inputs) (*packedStates, []diag.Diagnostic)) *fleetCheck {
	return &fleetCheck{Packing: p, pack: pack, selection: newSelectionCheck(p), addresses: map[string]bool{}}
}

// run returns the states as they load with what all hosts have in common. They are nil if they do not.
func (c *fleetCheck) run(hosts, supposed []*checkedHost) (*packedStates, []diag.Diagnostic) {
	shared, diags := c.pack(common(hosts))
	if shared == nil {
		return nil, diags
	}
	shared.bundle.Freeze()
	roles := partition(hosts, func(h *checkedHost) string { return strings.Join(h.Groups, "\x00") })
	isLoaded := len(roles) == 1
	for _, h := range supposed {
		roles = append(roles, []*checkedHost{h})
	}
	for _, role := range roles {
		c.checkRole(shared, role, isLoaded)
		isLoaded = false
	}
	if c.looksAhead {
		for _, role := range roles {
			c.lookAhead(shared, role)
		}
	}
	diags = append(diags, c.faults.diagnostics()...)
	if !diag.HasErrors(diags) {
		diags = append(diags, c.selection.diagnostics(slices.Sorted(maps.Keys(c.addresses)))...)
	}
	return shared, diags
}

// checkRole checks hosts that have the same groups. isLoaded means that from has just been loaded for them.
func (c *fleetCheck) checkRole(from *packedStates, hosts []*checkedHost, isLoaded bool) {
	role := from
	if !isLoaded {
		role = c.load(from, common(hosts), hosts)
	}
	if role == nil {
		return
	}
	needs := role.states.Needs()
	variation := role.states.Variation()
	if len(hosts) == 1 || !variation.HasOpenShape {
		c.selection.add(role.states)
	}
	if !role.inputs.IsSupposed {
		c.addAddresses(role.states)
	}
	if c.ForImage {
		needs = needsWithAnyValues(role, needs)
	}
	for _, h := range hosts {
		h.cargo = role.cargo
		h.needs = needs
	}
	if len(hosts) > 1 {
		each := &roleCheck{fleetCheck: c, role: role, variation: variation, shapes: map[string]bool{}}
		each.run(hosts)
	}
}

// load checks the states in full. They get a bundle of their own if they name a file that from leaves behind.
func (c *fleetCheck) load(from *packedStates, inputs engine.Inputs, hosts []*checkedHost) *packedStates {
	states, diags := from.states.Again(inputs)
	if from.bundle.WasWanting() {
		return c.packAnew(inputs, hosts)
	}
	c.faults.add(diags, hosts)
	if states == nil {
		return nil
	}
	return &packedStates{states: states, bundle: from.bundle, inputs: inputs, cargo: from.cargo}
}

func (c *fleetCheck) packAnew(inputs engine.Inputs, hosts []*checkedHost) *packedStates {
	own, diags := c.pack(inputs)
	c.faults.add(diags, hosts)
	if own != nil {
		own.bundle.Freeze()
	}
	return own
}

func (c *fleetCheck) addAddresses(states *engine.States) {
	for _, n := range states.Nodes() {
		c.addresses[n.Address] = true
	}
}

// needsWithAnyValues returns what states can read of the inventory whatever values they are given later.
func needsWithAnyValues(role *packedStates, needs engine.Needs) engine.Needs {
	inputs := role.inputs
	inputs.Withheld = role.states.Variables()
	if open, _ := role.states.Again(inputs); open != nil { // they have been checked with their own values
		return open.Needs()
	}
	return needs
}

// lookAhead checks the blocks that a host's facts may turn on. A host with such facts may have more values
// than these hosts have, so only the faults count that no values would mend.
func (c *fleetCheck) lookAhead(from *packedStates, hosts []*checkedHost) {
	inputs := common(hosts)
	inputs.IsIncomplete = true
	diags := from.states.Suppose(inputs)
	if from.bundle.WasWanting() {
		own, _ := c.pack(inputs) // checkRole has reported any fault
		if own == nil {
			return
		}
		diags = own.states.Suppose(inputs)
	}
	c.faults.addSupposed(diags, hosts)
}

// partition groups the hosts that have the same key, in their order.
func partition(hosts []*checkedHost, key func(*checkedHost) string) (groups [][]*checkedHost) {
	index := map[string]int{}
	for _, h := range hosts {
		k := key(h)
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], h)
	}
	return groups
}

// common returns the inputs that all hosts have alike. The others are unknown.
func common(hosts []*checkedHost) engine.Inputs {
	shared := hosts[0].inputs
	if len(hosts) == 1 {
		return shared
	}
	shared.Inventory = nil
	shared.IsOneHost = false
	shared.Self.Name = ""
	shared.Self.Address = ""
	index := map[string]int{}
	agreeing := map[string]int{}
	for _, h := range hosts {
		shared.IsIncomplete = shared.IsIncomplete || h.inputs.IsIncomplete
		if !slices.Equal(h.Groups, shared.Groups) {
			shared.Groups = nil
			shared.Self.Groups = nil
		}
		if !h.Exports.RawEquals(shared.Self.Exports) {
			shared.Self.Exports = cty.DynamicVal
		}
		for _, entry := range h.inputs.Inventory {
			i, seen := index[entry.Name]
			if !seen {
				index[entry.Name] = len(shared.Inventory)
				shared.Inventory = append(shared.Inventory, entry)
			}
			if !seen || shared.Inventory[i].Value.RawEquals(entry.Value) {
				agreeing[entry.Name]++
			}
		}
	}
	for i, entry := range shared.Inventory {
		if agreeing[entry.Name] < len(hosts) {
			shared.Inventory[i] = lang.Entry{Name: entry.Name, Value: cty.DynamicVal, Range: entry.Range, IsOptional: entry.IsOptional}
			shared.Differing = append(shared.Differing, entry.Name)
		}
	}
	return shared
}
