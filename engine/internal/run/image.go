package run

import (
	"context"
	"errors"
	"slices"
	"sync"

	"trueup/engine/internal/journal"
	"trueup/internal/resource"
)

// Image is what a bake has put in an image.
type Image struct {
	// Files has the paths that resources have set up, each with whether it holds a secret.
	Files   map[string]bool
	Fetched []resource.Origins
	// Unready are the units that must not start before what the bake has skipped is done.
	Unready []string
	// Stranded are the skipped resources that also hold a secret, which a clone will not have.
	Stranded []string
}

// imageAccount is an Image that turns add to side by side.
type imageAccount struct {
	mu sync.Mutex
	Image
}

func (a *imageAccount) strand(address string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Stranded = append(a.Stranded, address)
}

// addToImage adds what a turn has set up to a bake's account of the image.
func (r *runner) addToImage(ctx context.Context, t *turn) (err error) {
	if !r.Baking || t.node.Removal {
		return nil
	}
	var supplied resource.Origins
	if supplier, ok := t.resource.(resource.Supplier); ok {
		supplied, err = supplier.Supplied(ctx, r.Host)
	}
	paths := supplied.Files
	for _, thing := range slices.Concat(t.node.Edits, claimed(t.node)) {
		if thing.Kind == resource.Path {
			paths = append(paths, thing.Name)
		}
	}
	r.image.mu.Lock()
	defer r.image.mu.Unlock()
	for _, path := range paths {
		r.image.Files[path] = r.image.Files[path] || t.sensitive || r.Journal.HoldsSecret(path)
	}
	if supplied.URL != "" {
		supplied.Address = t.node.Address
		supplied.URL = r.scrub(supplied.URL)
		r.image.Fetched = append(r.image.Fetched, supplied)
	}
	return err
}

// isPaidByBoot reports whether a debt is for a restart or a reboot, which every clone gets anyway. A
// debt that opens a gate never is, since the gate stays shut without it.
func isPaidByBoot(d journal.Debt) bool {
	return !d.OnChanges && d.Thing != nil && d.Thing.Kind.RefreshedByBoot()
}

// paidByBoot picks from one watcher's debts those that a bake can drop. The journal pays all of a
// change's debts to a watcher at once, so a restart stays owed beside a gate that must stay open.
func paidByBoot(debts []journal.Debt) []journal.Debt {
	kept := map[int64]bool{}
	for _, debt := range debts {
		if !isPaidByBoot(debt) {
			kept[debt.Change] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(debts), func(d journal.Debt) bool { return kept[d.Change] })
}

// closeImage leaves the journal as a clone needs it.
func (r *runner) closeImage(ctx context.Context) error {
	var paid []journal.Debt
	for _, key := range r.Journal.Keys() {
		paid = append(paid, paidByBoot(r.Journal.Debts(key))...)
	}
	for _, n := range r.Nodes {
		f := r.finishedTurn(n)
		if n.Removal || (!f.followsUnbaked && !f.left) {
			continue
		}
		for _, thing := range claimed(n) {
			if thing.Kind == resource.Unit {
				r.image.Unready = append(r.image.Unready, thing.Name)
			}
		}
	}
	return errors.Join(r.Journal.Pay(paid), r.Journal.ForgetHealthy(), r.rememberUnshaped(ctx))
}
