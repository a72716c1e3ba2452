package inventory

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/diag"
)

// Group is a named set of hosts.
type Group struct {
	Name string
	// After names the groups that it waits for, as written.
	After []string
	// Batch is "", or a checked "N" or "N%".
	Batch string
	// Hosts are its listed hosts and those of the groups within it, in the inventory's order.
	Hosts []string
}

// Groups returns all groups, each after those that it is in, and otherwise in written order.
func (inv *Inventory) Groups() []Group {
	groups := make([]Group, len(inv.groups))
	for i, l := range inv.groups {
		groups[i] = Group{Name: l.name, After: l.after, Batch: l.batch}
	}
	for _, name := range inv.names {
		for _, i := range inv.groupsOf(name) {
			groups[i].Hosts = append(groups[i].Hosts, name)
		}
	}
	return groups
}

// groupsOf returns the indexes of the groups that a host is in, the weakest first.
func (inv *Inventory) groupsOf(name string) []int {
	lower := strings.ToLower(name)
	direct := slices.Clone(inv.matchedByName[lower])
	for _, m := range inv.globs {
		if matched, _ := path.Match(m.glob, lower); matched { // globs are checked when they are read
			direct = append(direct, m.group)
		}
	}
	if i, ok := inv.hostAt[name]; ok {
		direct = append(direct, inv.indexesOf(inv.hosts[i].groups)...)
	}
	return inv.withParents(direct...)
}

// withParents returns the given groups and all that they are in, the weakest first.
func (inv *Inventory) withParents(groups ...int) []int {
	var all []int
	for len(groups) > 0 {
		next := groups[0]
		groups = groups[1:]
		if at, found := slices.BinarySearch(all, next); !found {
			all = slices.Insert(all, at, next)
			groups = slices.Concat(groups, inv.indexesOf(inv.groups[next].groups))
		}
	}
	return all
}

// indexesOf passes over the names that are no groups, which have been reported.
func (inv *Inventory) indexesOf(groups []string) (indexes []int) {
	for _, name := range groups {
		if i, ok := inv.groupAt[name]; ok {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// isBatch reports whether text is a number of hosts, or a percentage.
func isBatch(text string) bool {
	digits, isPercent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	return err == nil && n >= 1 && digits == strconv.Itoa(n) && (!isPercent || n <= 100)
}

// checkGroupNames reports each group that is named and that the inventory lacks.
func (r *Reader) checkGroupNames(inv *Inventory) {
	var known []string
	for _, group := range inv.groups {
		known = append(known, group.name)
	}
	for _, l := range slices.Concat(inv.groups, inv.hosts) {
		for _, name := range slices.Concat(l.groups, l.children, l.after) {
			if _, ok := inv.groupAt[name]; !ok {
				r.errorf(l.rng, "Unknown group", "There is no group %q.%s", name, diag.Suggest(name, known))
			}
		}
	}
}

// nest makes each group one of its children's groups, and moves it before the first group within it.
func (r *Reader) nest(inv *Inventory) {
	for _, parent := range inv.groups {
		for _, i := range inv.indexesOf(parent.children) {
			inv.groups[i].groups = append(inv.groups[i].groups, parent.name)
		}
	}
	parents := make(graph, len(inv.groups))
	for i, group := range inv.groups {
		parents[i] = slices.Sorted(slices.Values(inv.indexesOf(group.groups)))
	}
	order, cycle := parents.sorted()
	if cycle != nil {
		var steps []string
		for _, i := range cycle[1:] {
			steps = append(steps, "is in "+inv.groups[i].name)
		}
		first := inv.groups[cycle[0]]
		r.errorf(first.rng, "A group is in itself", "%s %s.", first.name, strings.Join(steps, ", which "))
		return
	}
	sorted := make([]layer, len(order))
	for at, i := range order {
		sorted[at] = inv.groups[i]
		inv.groupAt[sorted[at].name] = at
	}
	inv.groups = sorted
}

// globMatch is an entry of a group's match that has a wildcard, in lower case.
type globMatch struct {
	glob  string
	group int
}

// indexMatches sorts the groups' matches into globs and names. One without a wildcard lists a host.
func (inv *Inventory) indexMatches() {
	inv.matchedByName = map[string][]int{}
	for i, group := range inv.groups {
		for _, glob := range group.match {
			lower := strings.ToLower(glob)
			if isGlob(glob) {
				inv.globs = append(inv.globs, globMatch{glob: lower, group: i})
			} else {
				inv.matchedByName[lower] = append(inv.matchedByName[lower], i)
			}
		}
	}
}

func isGlob(text string) bool { return strings.ContainsAny(text, `*?[\`) }

// indexNames lists the hosts that have a block, and then those that only a group names.
func (inv *Inventory) indexNames() {
	inv.listed = map[string]bool{}
	list := func(name string) {
		if !inv.listed[name] {
			inv.listed[name] = true
			inv.names = append(inv.names, name)
		}
	}
	for _, h := range inv.hosts {
		list(h.name)
	}
	for _, group := range inv.groups {
		for _, glob := range group.match {
			if !isGlob(glob) {
				list(glob)
			}
		}
	}
}

// finish checks what has been read as a whole, and indexes it.
func (r *Reader) finish(inv *Inventory) {
	r.checkGroupNames(inv)
	inv.indexNames()
	r.nest(inv)
	inv.indexMatches()
	inv.indexAddresses()
	r.checkOrder(inv)
	if inv.foreign != nil {
		r.report(inv.foreign.Diagnostics())
	}
}
