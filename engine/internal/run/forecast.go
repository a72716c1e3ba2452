package run

import (
	"slices"

	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// forecast is a plan's picture of the machine: what the changes that it has listed so far will bring.
// Paths and accounts are kept in the host's Forecast, through which every type and guard looks. The
// engine's own questions go through lookUp. An apply has a nil forecast, in which nothing is pending.
type forecast struct {
	machine *host.Forecast
	host    *host.Reader
	// supplied has the things other than paths that will be there.
	supplied map[resource.Thing]bool
	// plannedBy has the first pending claimant of a thing.
	plannedBy map[resource.Thing]*graph.Node
	// disturbed names, for a thing, the step that is about to take it out of its declared state.
	disturbed map[resource.Thing]string
	// renumbered names who gives a user or a group another id.
	renumbered map[resource.Thing]string
	// These name the latest pending resource: of any sort, that may do anything, that installs or
	// removes packages, and that removes them.
	change, opaque, install, uninstall string
}

func newForecast(machine *host.Forecast, h *host.Reader) *forecast {
	return &forecast{
		machine:    machine,
		host:       h,
		supplied:   map[resource.Thing]bool{},
		plannedBy:  map[resource.Thing]*graph.Node{},
		disturbed:  map[resource.Thing]string{},
		renumbered: map[resource.Thing]string{},
	}
}

// lookUp says what the pending changes have in store for a thing.
func (f *forecast) lookUp(thing resource.Thing) host.Prospect {
	switch {
	case f == nil:
		return host.Prospect{}
	case thing.Kind == resource.Path:
		return f.machine.Prospect(thing.Name)
	}
	return host.Prospect{Supplied: f.supplied[thing]}
}

func (f *forecast) latestChange() string {
	if f == nil {
		return ""
	}
	return f.change
}

func (f *forecast) latestUninstall() string {
	if f == nil {
		return ""
	}
	return f.uninstall
}

// renumberer names who gives another id to a user or a group that n's paths are to belong to, or "".
func (f *forecast) renumberer(n *graph.Node) string {
	if f == nil || n.Removal || ownPaths(n) == nil {
		return ""
	}
	for _, need := range n.Needs {
		if by := f.renumbered[need.Thing]; by != "" {
			return by
		}
	}
	return ""
}

// ownPaths lists the paths that n claims or edits.
func ownPaths(n *graph.Node) (paths []resource.Thing) {
	for _, thing := range slices.Concat(n.Edits, claimed(n)) {
		if thing.Kind == resource.Path {
			paths = append(paths, thing)
		}
	}
	return paths
}

// add takes in the changes of a pending node, and reports whether it may do anything to the machine.
// A deferred node may have no changes, since they could not be worked out.
func (f *forecast) add(n *graph.Node, changes []resource.Change, deferred bool) (opaque bool) {
	unseen := changes == nil
	// Something that is to be there will be, unless a gate or a guard stands in the way.
	doubtful := deferred && (n.Removal || n.Guards != nil || n.Gates != nil)
	hasFiles := false
	for _, change := range changes {
		for _, file := range change.Files {
			hasFiles = true
			f.addPath(file.Path, plannedOf(n, file), doubtful)
		}
		for _, thing := range change.Makes {
			f.addThing(n, thing, true, doubtful)
		}
		for _, thing := range change.Removes {
			f.addThing(n, thing, false, doubtful)
		}
		for _, thing := range change.Renumbers {
			f.renumbered[thing] = n.Address
		}
		opaque = opaque || change.Opaque
	}
	for _, claim := range n.Claims {
		if f.plannedBy[claim.Thing] == nil {
			f.plannedBy[claim.Thing] = n
		}
		if claim.Thing.Kind != resource.Path || !hasFiles {
			f.addThing(n, claim.Thing, !n.Removal, doubtful)
		}
	}
	for _, claim := range n.Disturbs {
		f.disturbed[claim.Thing] = n.Address
	}
	for _, thing := range n.Offers {
		if thing.Kind == resource.UnitFile || unseen {
			f.addThing(n, thing, !n.Removal, doubtful)
		}
	}
	// Without its changes to go by, a resource may do anything that its type can.
	if unseen && !n.Removal && !n.Traits.Observes && (n.Lane == resource.Packages || n.Traits.RunsOnRefresh || n.Traits.RunsPrograms) {
		opaque = true
	}

	f.change = n.Address
	if opaque {
		f.opaque = n.Address
	}
	if opaque && n.Lane == resource.Packages {
		f.install = n.Address
		if n.Removal {
			f.uninstall = n.Address
		}
	}
	return opaque
}

func plannedOf(n *graph.Node, file resource.FileChange) host.Planned {
	return host.Planned{By: n.Address, Kind: file.Kind, Target: file.Target, Attrs: file.Attrs, Content: file.New, AttrsOnly: file.AttrsOnly}
}

// addPath counts on a doubtful change that brings a path, and not on one that removes it. Either way,
// a guard that asks is told of the doubt.
func (f *forecast) addPath(path string, planned host.Planned, doubtful bool) {
	if !doubtful {
		f.machine.Expect(path, planned)
		return
	}
	existed, _ := f.host.Exists(path) // what cannot be seen counts as not there
	removes := planned.Kind == host.Absent
	if !removes {
		f.machine.Expect(path, planned)
	}
	if existed == removes {
		f.machine.Doubt(path, planned.By)
	}
}

func (f *forecast) addThing(n *graph.Node, thing resource.Thing, present, doubtful bool) {
	switch {
	case thing.Kind == resource.Path && present:
		f.addPath(thing.Name, host.Planned{By: n.Address}, doubtful)
		return
	case thing.Kind == resource.Path:
		f.addPath(thing.Name, host.Planned{By: n.Address, Kind: host.Absent}, doubtful)
		return
	case present || doubtful:
	case thing.Kind == resource.User:
		f.machine.RemoveUser(thing.Name)
	case thing.Kind == resource.Group:
		f.machine.RemoveGroup(thing.Name)
	case thing.Kind == resource.Mount:
		f.machine.Unmount(thing.Name, n.Address)
	}
	f.supplied[thing] = present
}

func (f *forecast) isPlanned(thing resource.Thing) bool { return f.plannedBy[thing] != nil }

// allPlanned reports whether earlier resources have pending changes for all that n claims.
func (f *forecast) allPlanned(n *graph.Node) bool {
	return len(n.Claims) > 0 && !slices.ContainsFunc(n.Claims, func(c resource.Claim) bool { return !f.isPlanned(c.Thing) })
}

// isRepeat reports whether n surely asks for just what earlier resources have planned.
func (f *forecast) isRepeat(n *graph.Node) bool {
	mayDiffer := func(c resource.Claim) bool { return f.plannedBy[c.Thing].Shared }
	return f.allPlanned(n) && !n.Shared && !n.IsLate() && !slices.ContainsFunc(n.Claims, mayDiffer)
}

// withoutRepeats leaves out what an earlier resource with the same claim has already planned. A change
// to a file needs no such help, since its resource has seen the earlier one.
func (f *forecast) withoutRepeats(t *turn, changes []resource.Change) []resource.Change {
	allPlanned := f.allPlanned(t.node)
	isRepeat := f.isRepeat(t.node)
	var kept []resource.Change
	for _, c := range changes {
		repeated := allPlanned || (t.node.Lane == resource.Packages && slices.ContainsFunc(c.Makes, f.isPlanned))
		switch {
		case c.Action && t.debts != nil:
			repeated = false
		case c.Files != nil || t.node.Lane == resource.Paths:
			repeated = isRepeat
		}
		if !repeated {
			kept = append(kept, c)
		}
	}
	return kept
}
