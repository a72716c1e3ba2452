package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// A bake is a run that leaves out all that is Live. No type knows of that but by marking it.

// unbaked is what a turn, or one that it follows by edges, has left to the running machine.
type unbaked struct {
	// by is the address of a resource that has left something.
	by string
	// after means that this turn follows such a resource.
	after bool
	// unmounted are the mount points below which nothing can be written yet.
	unmounted []string
}

func (u *unbaked) follow(before unbaked) {
	u.by = cmp.Or(u.by, before.by)
	u.after = u.after || before.by != ""
	for _, path := range before.unmounted {
		if !slices.Contains(u.unmounted, path) {
			u.unmounted = append(u.unmounted, path)
		}
	}
}

// leave skips the turn. In a bake, what follows it is then told.
func (t *turn) leave(reason string) {
	t.end(event.Skipped, reason)
	t.left = true
	t.result.Unbaked = true
	if t.Host.IsImage() {
		t.unbaked.by = t.node.Address
	}
}

func (t *turn) leaveUnshaped() {
	if t.Host.IsImage() {
		t.leave("whether or where it applies depends on a fact that differs between clones")
	} else {
		t.leave("whether or where it applies depends on a value that was left out of the image")
	}
}

// leaveUnknown skips a turn that has a value which this run will never know, and reports whether it did.
func (t *turn) leaveUnknown(unknowable, waits string) bool {
	switch {
	case unknowable != "" && t.Host.IsImage():
		t.leave("it reads " + unknowable + ", which differs between clones")
		if t.sensitive && t.Image != nil {
			t.emitMu.Lock()
			defer t.emitMu.Unlock()
			t.Image.Stranded = append(t.Image.Stranded, t.node.Address)
		}
	case unknowable != "" && t.Image != nil && slices.Contains(t.Image.Stranded, t.node.Address):
		t.err = errors.New("the bake could not make it, and it reads " + unknowable + ", which was left out of the image; run trueup apply with that value")
	case unknowable != "":
		t.leave("it reads " + unknowable + ", which was left out of the image")
	case (!t.Plan && t.Host.IsImage()) || t.unbaked.after || t.afterLeft:
		t.leave("it reads " + waits + ", which is skipped")
	}
	return t.over()
}

// leaveIfLive skips what cannot be done in an image at all, or not until what it follows has been.
func (t *turn) leaveIfLive() {
	if !t.Host.IsImage() {
		return
	}
	live, ok := t.res.(resource.Liver)
	asks := slices.ContainsFunc(t.node.Guards, func(g *config.Guard) bool {
		guards, _ := g.Resolve() // an error is for the guard's own turn
		return (guards.OnlyIf != nil && guards.OnlyIf.Program != nil) || (guards.Unless != nil && guards.Unless.Program != nil)
	})
	switch {
	case ok && live.Live():
		t.leave("it needs the running machine")
	case t.unbaked.after && (t.runsOnRefresh() || t.node.Type.Observes || asks):
		t.leave("it depends on " + t.unbaked.by + ", which is left to the running machine")
	}
	things := slices.Concat(t.node.Edits, t.node.Offers)
	for _, claim := range t.node.Claims {
		things = append(things, claim.Thing)
	}
	for _, point := range t.unbaked.unmounted {
		below := func(thing resource.Thing) bool {
			return thing.Kind == resource.Path && strings.HasPrefix(thing.Name+"/", point+"/")
		}
		// A mount below another is only a line in fstab.
		if slices.ContainsFunc(things, below) && !slices.ContainsFunc(things, func(thing resource.Thing) bool { return thing.Kind == resource.Mount }) {
			t.leave("it would be hidden once " + point + " is mounted")
		}
	}
}

// sift takes the Live changes out, and notes what that leaves undone.
func (t *turn) sift(changes []resource.Change) []resource.Change {
	if !t.Host.IsImage() {
		return changes
	}
	t.live = nil
	return slices.DeleteFunc(changes, func(c resource.Change) bool {
		if c.Live {
			t.live = append(t.live, c.Summary)
			t.unbaked.by = t.node.Address
			t.result.Unbaked = true
			for _, thing := range c.Makes {
				if thing.Kind == resource.Path && thing.Name != "/" {
					t.unbaked.unmounted = append(t.unbaked.unmounted, thing.Name)
				}
			}
		}
		return c.Live
	})
}

// wordLive says in a turn's result what was sifted out.
func (t *turn) wordLive() {
	if t.live == nil || t.err != nil || (t.result.Status != event.OK && t.result.Status != event.Changed) {
		return
	}
	if t.result.Status == event.OK {
		t.result.Status = event.Skipped
	}
	t.result.Reason = "left to the running machine: " + strings.Join(t.live, ", ")
}

// contribute adds what a turn has put in the image to the run's account of it.
func (t *turn) contribute(ctx context.Context) (err error) {
	if !t.Host.IsImage() || t.Image == nil || t.node.Removal {
		return nil
	}
	var (
		paths   []string
		fetched []resource.Origins
	)
	things := slices.Clone(t.node.Edits)
	for _, claim := range t.node.Claims {
		things = append(things, claim.Thing)
	}
	for _, thing := range things {
		if thing.Kind == resource.Path {
			paths = append(paths, thing.Name)
		}
	}
	if supplier, ok := t.res.(resource.Supplier); ok {
		var supplied resource.Origins
		supplied, err = supplier.Supplied(ctx, t.Host)
		if supplied.URL != "" {
			supplied.Address = t.node.Address
			supplied.URL = t.scrub(supplied.URL)
			fetched = append(fetched, supplied)
		}
		paths = append(paths, supplied.Files...)
	}
	t.emitMu.Lock()
	defer t.emitMu.Unlock()
	for _, path := range paths {
		t.Image.Files[path] = t.Image.Files[path] || t.sensitive || t.Journal.HoldsSecret(path)
	}
	t.Image.Fetched = append(t.Image.Fetched, fetched...)
	return err
}

// closeImage drops the debts that a boot pays by itself. Only a command that has yet to run stays owed.
func (r *runner) closeImage() error {
	var paid []journal.Debt
	for _, key := range r.Journal.Keys() {
		kind, _, _ := strings.Cut(key, " ")
		if n := r.ledger.byKey[key]; kind == string(resource.Unit) || kind == "reboot" || (n != nil && r.selected[n] && !r.outcome(n).runsOnRefresh()) {
			paid = append(paid, r.Journal.Debts(key)...)
		}
	}
	for _, n := range r.Nodes {
		t := r.outcome(n)
		for _, claim := range n.Claims {
			if r.Image != nil && claim.Thing.Kind == resource.Unit && !n.Removal && (t.unbaked.after || t.left) {
				r.Image.Unready = append(r.Image.Unready, claim.Thing.Name)
			}
		}
	}
	return errors.Join(r.Journal.Pay(paid), r.Journal.ForgetHealthy())
}
