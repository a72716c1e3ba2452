package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A host waits for the hosts of each group that one of its own groups is after. A host that is in the
// awaited group too goes with that group: it waits only for those of its hosts that are not in both, and
// not even for those if they wait for it.

// wait says that one group is after another, both by their indexes.
type wait struct{ group, after int }

// tier is the hosts that are in the same groups, of those that matter to the order.
type tier struct {
	// name is that of its first host.
	name   string
	groups []int
}

func (t tier) has(group int) bool { return slices.Contains(t.groups, group) }

// ordering is the tiers of some hosts, and which wait for which.
type ordering struct {
	tiers []tier
	// tierOf has an index into tiers for each host.
	tierOf []int
	before graph
}

// WaitsFor returns the listed hosts that a host must wait for, directly or not, in the inventory's order.
// The host itself is never among them. For many hosts, and for those that only a glob matches, use WaitsAmong.
func (inv *Inventory) WaitsFor(h Host) (names []string) {
	if inv.waits == nil {
		return nil
	}
	order := inv.orderOf(append(inv.All(), h))
	needed := order.before.needs(order.tierOf[len(inv.names)])
	for i, name := range inv.names {
		if needed[order.tierOf[i]] && name != h.Listing {
			names = append(names, name)
		}
	}
	return names
}

// WaitsAmong returns, for each of the hosts, the indexes of those among them that it must wait for, also
// by way of hosts that are not among them. The lists are shared and must not be changed. There is an error
// only if a host that is not listed makes the order impossible.
func (inv *Inventory) WaitsAmong(hosts []Host) ([][]int, error) {
	waits := make([][]int, len(hosts))
	if inv.waits == nil {
		return waits, nil
	}
	order := inv.orderOf(slices.Concat(hosts, inv.All()))
	if _, cycle := order.before.sorted(); cycle != nil {
		text, _ := inv.describeCycle(order.tiers, cycle, inv.waits)
		return nil, errors.New("the hosts wait for each other: " + text)
	}
	ofTier := make([][]int, len(order.tiers))
	for t := range ofTier {
		needed := order.before.needs(t)
		for i := range hosts {
			if needed[order.tierOf[i]] {
				ofTier[t] = append(ofTier[t], i)
			}
		}
	}
	for i := range hosts {
		waits[i] = ofTier[order.tierOf[i]]
	}
	return waits, nil
}

func (inv *Inventory) orderOf(hosts []Host) ordering {
	matters := groupsIn(inv.waits)
	var order ordering
	tierAt := map[string]int{}
	for _, h := range hosts {
		groups := slices.DeleteFunc(inv.indexesOf(h.Groups), func(group int) bool { return !matters[group] })
		key := fmt.Sprint(groups)
		if _, ok := tierAt[key]; !ok {
			tierAt[key] = len(order.tiers)
			order.tiers = append(order.tiers, tier{name: h.Name, groups: groups})
		}
		order.tierOf = append(order.tierOf, tierAt[key])
	}
	must, wished := edges(order.tiers, inv.waits)
	order.before = must
	needs := make([][]bool, len(order.tiers))
	for t := range needs {
		needs[t] = wished.needs(t)
	}
	for t := range order.tiers {
		for _, other := range wished[t] {
			if !needs[other][t] && !slices.Contains(must[t], other) {
				order.before[t] = append(order.before[t], other)
			}
		}
	}
	return order
}

func groupsIn(waits []wait) map[int]bool {
	groups := map[int]bool{}
	for _, w := range waits {
		groups[w.group] = true
		groups[w.after] = true
	}
	return groups
}

// edges returns which tiers must wait for which, and besides those, which should.
func edges(tiers []tier, waits []wait) (must, wished graph) {
	must = make(graph, len(tiers))
	wished = make(graph, len(tiers))
	for i, t := range tiers {
		own := slices.DeleteFunc(slices.Clone(waits), func(w wait) bool { return !t.has(w.group) })
		for j, other := range tiers {
			if slices.ContainsFunc(own, func(w wait) bool { return w.binds(t, other) }) {
				must[i] = append(must[i], j)
			}
			if slices.ContainsFunc(own, func(w wait) bool { return w.concerns(t, other) }) {
				wished[i] = append(wished[i], j)
			}
		}
	}
	return must, wished
}

// concerns reports whether it puts one tier after another. Hosts that are in both groups go together.
func (w wait) concerns(t, other tier) bool {
	return t.has(w.group) && other.has(w.after) && (!t.has(w.after) || !other.has(w.group))
}

// binds is concerns, for a tier that is not itself in the awaited group.
func (w wait) binds(t, other tier) bool { return w.concerns(t, other) && !t.has(w.after) }

// checkOrder reports groups that wait for each other, and else hosts that do.
func (r *Reader) checkOrder(inv *Inventory) {
	var written []wait
	for i, group := range inv.groups {
		for _, after := range inv.indexesOf(group.after) {
			if after == i {
				r.errorf(group.rng, "The groups wait for each other", "%s is after itself.", group.name)
				return
			}
			written = append(written, wait{group: i, after: after})
		}
	}
	if written == nil {
		return
	}
	groups := make([]tier, len(inv.groups))
	for i, group := range inv.groups {
		groups[i] = tier{name: group.name, groups: inv.withParents(i)}
	}
	_, wished := edges(groups, written)
	if _, cycle := wished.sorted(); cycle != nil {
		text, first := inv.describeCycle(groups, cycle, written)
		r.errorf(inv.groups[first.group].rng, "The groups wait for each other", "%s.", text)
		return
	}
	inv.waits = inv.chained(written)
	order := inv.orderOf(inv.All())
	if _, cycle := order.before.sorted(); cycle != nil {
		text, first := inv.describeCycle(order.tiers, cycle, inv.waits)
		r.errorf(inv.groups[first.group].rng, "The hosts wait for each other", "%s.", text)
	}
}

// chained adds to the waits those that follow from them, so that a group without hosts breaks no chain.
func (inv *Inventory) chained(written []wait) []wait {
	after := make(graph, len(inv.groups))
	for _, w := range written {
		after[w.group] = append(after[w.group], w.after)
	}
	inherited := make(graph, len(inv.groups))
	for i := range inv.groups {
		for _, parent := range inv.withParents(i) {
			inherited[i] = append(inherited[i], after[parent]...)
		}
	}
	all := slices.Clone(written)
	for _, w := range written {
		for further, needed := range inherited.needs(w.after) {
			if next := (wait{group: w.group, after: further}); needed && further != w.group && !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return all
}

// describeCycle spells out each step of a cycle of tiers, and returns the wait that causes the first.
func (inv *Inventory) describeCycle(tiers []tier, cycle []int, waits []wait) (text string, first wait) {
	as := func(t tier, group int) string {
		if name := inv.groups[group].name; name != t.name {
			return t.name + " (in " + name + ")"
		}
		return t.name
	}
	var steps []string
	for i, at := range cycle[1:] {
		t := tiers[cycle[i]]
		other := tiers[at]
		w := waits[slices.IndexFunc(waits, func(w wait) bool { return w.concerns(t, other) })]
		if i == 0 {
			first = w
		}
		steps = append(steps, as(t, w.group)+" is after "+as(other, w.after))
	}
	return strings.Join(steps, ", and "), first
}
