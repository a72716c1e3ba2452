package run

import (
	"fmt"
	"slices"
	"strings"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// A bake is a run that leaves out all that needs the running machine, for an apply on a clone to do.
// A type says which of its changes those are. These are the steps that decide what else must wait.

func leave(reason string) outcome { return skipped(reason, skip{left: true}) }

func (r *runner) leavesOut(c resource.Change) bool { return r.Baking && c.NeedsRunningMachine }

func (r *runner) leaveUnshaped() outcome {
	if r.Baking {
		return leave("whether or where it applies depends on a fact that differs between clones")
	}
	return leave("whether or where it applies depends on a value that was left out of the image")
}

// leaveUnknown ends a turn that has a value which this run will never know. It lets a plan's turn go
// on whose value only waits for apply.
func (r *runner) leaveUnknown(t *turn, unknowable, waits string) outcome {
	switch {
	case unknowable != "" && r.Baking:
		if t.sensitive {
			r.image.strand(t.node.Address)
		}
		return leave("it reads " + unknowable + ", which differs between clones")
	case unknowable != "" && slices.Contains(r.Stranded, t.node.Address):
		return failure(fmt.Errorf(
			"the bake could not make it, and it reads %s, which was left out of the image; run trueup apply with that value", unknowable))
	case unknowable != "":
		return leave("it reads " + unknowable + ", which was left out of the image")
	case (r.Baking && !r.Plan) || r.readsLeft(t.node):
		return leave("it reads " + waits + ", which is skipped")
	}
	return outcome{}
}

// readsLeft reports whether n reads the outputs of a resource that was left to another run.
func (r *runner) readsLeft(n *graph.Node) bool {
	return slices.ContainsFunc(n.After, func(e graph.Edge) bool {
		f := r.finishedTurn(e.Node)
		return e.Why == config.ViaReference && e.Node.Read && f != nil && f.left
	})
}

// checkImage refuses to bake an image that already has what each clone must make for itself.
func (r *runner) checkImage(t *turn) error {
	checker, ok := t.node.Early.(resource.ImageChecker)
	if !ok || !r.Baking {
		return nil
	}
	if t.sensitive && t.resource != nil && t.node.Traits.NeedsRunningMachine {
		r.image.strand(t.node.Address)
	}
	return checker.CheckImage(r.Host)
}

// leaveIfLive ends a turn that cannot be taken in an image at all, or not until what it follows has been.
func (r *runner) leaveIfLive(t *turn) outcome {
	n := t.node
	for _, edge := range n.After {
		if f := r.finishedTurn(edge.Node); edge.Reads && f != nil && f.left {
			return leave("its source waits on " + edge.Node.Address + ", which is skipped")
		}
	}
	if point := hiddenBy(n, t.trail.unmounted); point != "" {
		return leave("it would be hidden once " + point + " is mounted")
	}
	if n.Traits.NeedsRunningMachine {
		return leave("it needs the running machine")
	}
	runsPrograms := n.Traits.RunsOnRefresh || n.Traits.Observes || n.Traits.RunsPrograms || slices.ContainsFunc(n.Guards, isProgram)
	if t.trail.unbaked != "" && runsPrograms {
		return leave("it depends on " + t.trail.unbaked + ", which is left to the running machine")
	}
	if t.trail.maybeUnbaked != "" && runsPrograms {
		return outcome{deferReason: "it is skipped if " + t.trail.maybeUnbaked + " needs the running machine"}
	}
	return outcome{}
}

func isProgram(g *config.Guard) bool {
	guards, _ := g.Resolve() // an error is reported when the guard is asked
	return (guards.OnlyIf != nil && guards.OnlyIf.Program != nil) || (guards.Unless != nil && guards.Unless.Program != nil)
}

// hiddenBy returns the last of the mount points that n writes below, or "".
func hiddenBy(n *graph.Node, points []string) string {
	things := slices.Concat(n.Edits, n.Offers, claimed(n))
	if slices.ContainsFunc(things, func(thing resource.Thing) bool { return thing.Kind == resource.Mount }) {
		return "" // a mount below another is only a line in fstab
	}
	for _, point := range slices.Backward(points) {
		for _, thing := range things {
			if thing.Kind == resource.Path && strings.HasPrefix(thing.Name+"/", point+"/") {
				return point
			}
		}
	}
	return ""
}

func claimed(n *graph.Node) (things []resource.Thing) {
	for _, claim := range n.Claims {
		things = append(things, claim.Thing)
	}
	return things
}

// mountPoints lists the paths that the changes which were left out would have brought.
func mountPoints(live []resource.Change) (paths []string) {
	for _, change := range live {
		for _, thing := range change.Makes {
			if thing.Kind == resource.Path && thing.Name != "/" {
				paths = append(paths, thing.Name)
			}
		}
	}
	return paths
}

// mentionLive says in the outcome of a turn that went well which of its changes were left out.
func mentionLive(o outcome) outcome {
	if o.live() == nil || (o.status != event.OK && o.status != event.Changed) {
		return o
	}
	var summaries []string
	for _, change := range o.live() {
		summaries = append(summaries, change.Summary)
	}
	o.reason = "left to the running machine: " + strings.Join(summaries, ", ")
	if o.status == event.OK {
		o.status = event.Skipped
	}
	return o
}

// mayLeaveSomething reports whether a deferred turn may need the running machine once its values are known.
func mayLeaveSomething(t *turn, o outcome) bool {
	n := t.node
	return !o.reached() && n.Lane != resource.Paths && !n.Traits.Observes && !n.Traits.RunsOnRefresh
}
