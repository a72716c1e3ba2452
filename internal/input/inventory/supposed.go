package inventory

import "github.com/zclconf/go-cty/cty"

// Supposed returns a host without a name that is in one group, and in those that this is in. Its exports are unknown.
func (inv *Inventory) Supposed(group string) Host {
	h := Host{IsSupposed: true, Groups: []string{}, Exports: cty.DynamicVal, layers: []*layer{&inv.top}, foreign: inv.foreign, commandTimeout: inv.commandTimeout}
	for _, i := range inv.withParents(inv.groupAt[group]) {
		h.Groups = append(h.Groups, inv.groups[i].name)
		h.layers = append(h.layers, &inv.groups[i])
	}
	return h
}
