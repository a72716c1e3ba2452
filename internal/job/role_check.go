package job

import (
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
)

// maxFailedLoads is how many hosts of a role have a whole load of their own fail. The fault has been said by then.
const maxFailedLoads = 20

// roleCheck checks what differs among the hosts of one role.
type roleCheck struct {
	*fleetCheck
	role      *packedStates
	variation engine.Variation
	// shapes has the sets of blocks that have loaded in full.
	shapes      map[string]bool
	failedLoads int
}

func (r *roleCheck) run(hosts []*checkedHost) {
	var sharing []*checkedHost
	for _, h := range hosts {
		if r.variation.ReadsSelf && r.mayName(cty.TupleVal([]cty.Value{cty.StringVal(h.inputs.Self.Name), cty.StringVal(h.Address)})) {
			r.checkAlone([]*checkedHost{h}, h.inputs)
		} else {
			sharing = append(sharing, h)
		}
	}
	variables := r.role.states.Variables()
	differing := slices.DeleteFunc(slices.Clone(r.role.inputs.Differing), func(name string) bool { return !slices.Contains(variables, name) })
	readsOwnExports := r.variation.ReadsSelf && !r.role.inputs.Self.Exports.IsKnown()
	if len(differing) == 0 && !r.variation.HasOpenShape && !readsOwnExports && !r.role.inputs.IsIncomplete {
		return
	}
	for _, alike := range partition(sharing, func(h *checkedHost) string { return r.ownValues(h, differing).GoString() }) {
		inputs := alike[0].inputs
		inputs.IsOneHost = r.variation.IsShapedByName
		if !inputs.IsOneHost {
			inputs.Self = common(alike).Self
			inputs.Self.Name = ""
			inputs.Self.Address = ""
		}
		if r.mayName(r.ownValues(alike[0], differing)) {
			r.checkAlone(alike, inputs)
		} else {
			r.check(alike, inputs)
		}
	}
}

// ownValues returns all that the states read of a host, and that another of its role may have otherwise.
func (r *roleCheck) ownValues(h *checkedHost, differing []string) cty.Value {
	own := map[string]cty.Value{"is incomplete": cty.BoolVal(h.inputs.IsIncomplete)}
	for _, entry := range h.inputs.Inventory {
		if slices.Contains(differing, entry.Name) {
			own[entry.Name] = entry.Value
		}
	}
	if r.variation.ReadsSelf {
		own["its exports"] = h.Exports
	}
	if r.variation.IsShapedByName {
		own["its name"] = cty.StringVal(h.Name)
	}
	return cty.ObjectVal(own)
}

// mayName reports whether a value may name something that the role's bundle leaves behind.
func (r *roleCheck) mayName(v cty.Value) bool {
	plain, _ := v.UnmarkDeep()
	for _, part := range cty.DeepValues(plain) {
		if part.Type() == cty.String && part.IsKnown() && !part.IsNull() && r.role.bundle.MayName(filepath.Base(part.AsString())) {
			return true
		}
	}
	return false
}

// check evaluates for some hosts what their role has left open. If that turns on a new set of blocks, it
// loads those in full, which finds conflicts and cycles too.
func (r *roleCheck) check(hosts []*checkedHost, inputs engine.Inputs) {
	states, diags := r.role.states.AgainWhereDiffering(inputs)
	if r.role.bundle.WasWanting() {
		r.checkAlone(hosts, inputs)
		return
	}
	r.faults.add(diags, hosts)
	if states == nil || !r.variation.HasOpenShape {
		return
	}
	r.selection.add(states)
	needs := states.Needs()
	for _, h := range hosts {
		h.needs = needs
	}
	shape := states.Shape()
	if r.shapes[shape] || r.failedLoads >= maxFailedLoads {
		return
	}
	full := r.load(r.role, inputs, hosts)
	if full == nil {
		r.failedLoads++
		return
	}
	r.shapes[shape] = full.bundle == r.role.bundle
	r.addAddresses(full.states)
	for _, h := range hosts {
		h.cargo = full.cargo
	}
}

// checkAlone gives some hosts a bundle of their own, so that no other is sent the private files that they name.
func (r *roleCheck) checkAlone(hosts []*checkedHost, inputs engine.Inputs) {
	own := r.packAnew(inputs, hosts)
	if own == nil {
		return
	}
	needs := own.states.Needs()
	r.selection.add(own.states)
	r.addAddresses(own.states)
	for _, h := range hosts {
		h.cargo = own.cargo
		h.needs = needs
	}
}
