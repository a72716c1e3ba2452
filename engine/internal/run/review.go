package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/event"
	"trueup/internal/resource"
	"trueup/internal/review"
)

// Review asks a plan to be saved, or any run to keep to a saved one. Its JSON is a stored format.
type Review struct {
	// Host is the name that the user knows this machine by.
	Host string `json:"host"`
	// Key, if set, takes the place of the machine's own.
	Key    review.Key       `json:"key,omitempty"`
	Expect *event.SavedPlan `json:"expect,omitempty"`
}

// errUnplanned is wrapped by the error of a turn that would not keep to the saved plan.
var errUnplanned = errors.New("it was left as it is; plan again")

// Reviewer notes what a plan's turns would do beyond what they show, and holds an apply's to a saved plan.
type Reviewer struct {
	hasher review.Hasher
	// expected has the saved plan's resources, and is nil while a plan is made to be saved.
	expected map[string]*event.SavedResult
	// scratch returns the directories whose paths differ from run to run, as those of fetched states do.
	scratch func() []string

	mu sync.Mutex
	// noted has the inputs of a plan's turns, and admitted those of an apply that have begun their changes.
	noted    map[string]event.SavedResult
	admitted map[string]bool
}

// NewReviewer returns the Reviewer of one run. expect is nil for a plan that is to be saved.
func NewReviewer(hasher review.Hasher, expect *event.SavedPlan, scratch func() []string) *Reviewer {
	v := &Reviewer{hasher: hasher, scratch: scratch, noted: map[string]event.SavedResult{}, admitted: map[string]bool{}}
	if expect != nil {
		v.expected = review.ByAddress(expect)
	}
	return v
}

// Results returns the results of a plan that change or may, as they are saved.
func (v *Reviewer) Results(results []event.Result) []event.SavedResult {
	saved := []event.SavedResult{}
	places := map[string]int{}
	for _, result := range results {
		if i, isRepeat := places[result.Address]; isRepeat {
			saved[i].Changes = append(saved[i].Changes, v.savedChanges(result.Changes)...)
			continue
		}
		entry, isNoted := v.noted[result.Address]
		isFallback := isNoted && result.Status == event.Skipped
		if result.Status != event.Changed && result.Status != event.Deferred && !isFallback {
			continue
		}
		entry.Address = result.Address
		entry.Status = result.Status
		entry.Reason = v.steady(result.Reason)
		entry.Changes = v.savedChanges(result.Changes)
		places[result.Address] = len(saved)
		saved = append(saved, entry)
	}
	return saved
}

func (v *Reviewer) savedChanges(reports []event.ChangeReport) []event.SavedChange {
	changes := make([]event.SavedChange, len(reports))
	for i, c := range reports {
		changes[i] = event.SavedChange{Summary: v.steady(c.Summary), Diff: review.WithoutSizes(v.steady(c.Diff)), Unshown: c.Unshown}
	}
	return changes
}

// steady returns a text as it will be in another run too, and as JSON will give it back.
func (v *Reviewer) steady(text string) string { return string([]rune(v.withoutScratch(text))) }

func (v *Reviewer) withoutScratch(text string) string {
	for _, dir := range v.scratch() {
		text = strings.ReplaceAll(text, dir, "(states)")
	}
	return text
}

// forParts returns the Reviewer for the parts of a composite, whose states are in dir. An apply has none,
// since it holds the composite to the plan as a whole.
func (r *runner) forParts(dir string) *Reviewer {
	v := r.Reviewer
	if v == nil || !r.Plan {
		return nil
	}
	inner := NewReviewer(v.hasher, nil, func() []string { return append([]string{dir}, v.scratch()...) })
	inner.expected = v.expected
	return inner
}

// noteParts makes the inputs and changes of a composite's parts its own inputs.
func (r *runner) noteParts(t *turn, inner *Reviewer, results []event.Result) {
	if inner == nil {
		return
	}
	if t.parts == nil {
		t.parts = map[string]event.Digest{}
	}
	for _, part := range inner.Results(results) {
		for name, digest := range part.Inputs {
			t.parts[name+" of "+part.Address] = digest
		}
		for name, digest := range part.Premises {
			t.parts["premise "+name+" of "+part.Address] = digest
		}
		for i, change := range part.Changes {
			t.parts[fmt.Sprintf("paths %d of %s", i+1, part.Address)] = change.Paths
			t.parts[fmt.Sprintf("content %d of %s", i+1, part.Address)] = change.Content
		}
	}
}

// noteInputs keeps the inputs of a plan's turn that changes or may. The forecast does not have its changes yet.
func (r *runner) noteInputs(t *turn, o outcome) outcome {
	v := r.Reviewer
	if v == nil || o.err != nil {
		return o
	}
	if o.status != event.Changed && o.status != event.Deferred && (o.status != event.Skipped || !r.awaitsFailure(t.node)) {
		return o
	}
	inputs, err := r.inputsOf(t, o.changes())
	if err != nil {
		return o.fail(err)
	}
	maps.Copy(inputs, t.parts)
	premises, err := r.premisesOf(t, o)
	if err != nil {
		return o.fail(err)
	}
	command, err := r.commandOf(t, o)
	if err != nil {
		return o.fail(err)
	}
	v.noted[t.node.Address] = event.SavedResult{Inputs: inputs, Premises: premises, Command: command, Follows: cmp.Or(t.trail.pending, r.forecast.opaque)}
	return o
}

// awaitsFailure reports whether a node that a plan skips would run if something failed.
func (r *runner) awaitsFailure(n *graph.Node) bool {
	follows := func(e graph.Edge) bool {
		_, isNoted := r.Reviewer.noted[e.Node.Address]
		return e.Kind == config.OnChanges && isNoted && r.finishedTurn(e.Node).result.Status == event.Skipped
	}
	return !n.Off && (n.HasGate(config.OnFail) || slices.ContainsFunc(n.After, follows))
}

// keepToPlan refuses changes that are about to be made, unless the saved plan has them or has left them open.
// A rollback, and what follows from the run as a whole, are the answer to changes that have passed.
func (r *runner) keepToPlan(ctx context.Context, t *turn, changes []resource.Change, reports []event.ChangeReport) error {
	v := r.Reviewer
	if v == nil || t.repairing || len(changes) == 0 {
		return nil
	}
	now := v.savedChanges(r.scrubbed(reports))
	unplanned := r.unplanned(t.node, changes, now)
	planned := v.expected[t.node.Address]
	switch {
	case planned == nil && len(unplanned) == 0:
		return nil
	case planned == nil:
		return refuseUnplanned(unplanned)
	}
	hasBegun := v.admit(t.node.Address)
	if !hasBegun { // its own changes may alter its sources
		if err := r.checkInputs(t, changes, planned); err != nil {
			return err
		}
	}
	if planned.Status != event.Changed || len(unplanned) == 0 {
		return nil
	}
	cause := planned.Follows
	if hasBegun {
		cause = "its own first changes"
	} else if len(r.Rebooted) > 0 {
		cause = "the reboot"
	}
	both := review.Contrast(planned.Changes, now)
	if cause == "" || !mayAdapt(t.node, changes) {
		return fmt.Errorf("its changes are not the planned ones, so %w%s", errUnplanned, both)
	}
	event.Warn(r.listening(ctx, t), t.node.Address+" takes other steps than planned",
		"Its arguments are as reviewed, but it has found the machine otherwise after "+cause+"."+both)
	return nil
}

func refuseUnplanned(changes []event.SavedChange) error {
	return fmt.Errorf("the plan has no change for it, and now it needs one, so %w%s", errUnplanned, review.List("now", changes))
}

// admit reports whether a resource has been admitted before.
func (v *Reviewer) admit(address string) (before bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	before = v.admitted[address]
	v.admitted[address] = true
	return before
}

// unplanned returns the changes that the plan has neither for n nor for another claimant of its things,
// under the first of which it lists a change that they share.
func (r *runner) unplanned(n *graph.Node, changes []resource.Change, now []event.SavedChange) (left []event.SavedChange) {
	owners := []*graph.Node{n}
	for _, claim := range n.Claims {
		owners = append(owners, r.Graph.Claimants(claim.Thing)...)
	}
	for i, change := range now {
		outline := r.Reviewer.steady(r.scrub(changes[i].Outline))
		isOutline := func(c event.SavedChange) bool { return outline != "" && c.Summary == outline }
		hasPlanned := func(owner *graph.Node) bool {
			planned := r.Reviewer.expected[owner.Address]
			if planned == nil {
				return false
			}
			isOpen := planned.Status == event.Deferred && slices.ContainsFunc(claimed(owner), func(thing resource.Thing) bool {
				return slices.Contains(changes[i].Makes, thing)
			})
			return isOpen || slices.ContainsFunc(planned.Changes, isOutline) || review.IsAmong(planned.Changes, change)
		}
		if !slices.ContainsFunc(owners, hasPlanned) {
			left = append(left, change)
		}
	}
	return left
}

func (r *runner) checkInputs(t *turn, changes []resource.Change, planned *event.SavedResult) error {
	inputs, err := r.inputsOf(t, changes)
	if err != nil {
		return err
	}
	if planned.Status != event.Changed { // what it waits for may bring its source
		inputs[sourcesInput] = planned.Inputs[sourcesInput]
	}
	if text := review.CompareInputs(planned.Inputs, inputs); text != "" {
		return fmt.Errorf("%s from the plan, so %w", text, errUnplanned)
	}
	return nil
}

// mayAdapt reports whether the arguments say all that other changes than the planned ones can come to.
// They do not say which version a package manager chooses, nor which files a purge finds.
func mayAdapt(n *graph.Node, changes []resource.Change) bool {
	chooses := func(c resource.Change) bool {
		installs := c.Opaque && c.Files == nil && !isUnit(n) && !n.Traits.RunsPrograms
		purges := !n.Removal && slices.ContainsFunc(c.Files, isRemoved)
		return installs || purges
	}
	return n.Lane != resource.Packages && !slices.ContainsFunc(changes, chooses)
}

// keepCompositeToPlan looks ahead at a composite that the plan has shown as unchanged, since its work
// cannot be held back once it has begun.
func (r *runner) keepCompositeToPlan(ctx context.Context, t *turn) error {
	v := r.Reviewer
	if v == nil || r.Plan || t.looksAhead || t.repairing || v.expected[t.node.Address] != nil {
		return nil
	}
	dry := *t
	dry.looksAhead = true
	o := r.propose(ctx, &dry)
	if o.err != nil || o.changes() == nil {
		return o.err
	}
	return refuseUnplanned(v.savedChanges(r.scrubbed(r.describe(t, o.changes()))))
}

func (r *runner) scrubbed(reports []event.ChangeReport) []event.ChangeReport {
	clean := make([]event.ChangeReport, len(reports))
	for i, report := range reports {
		clean[i] = event.ChangeReport{Summary: r.scrub(report.Summary), Diff: r.scrub(report.Diff), Unshown: report.Unshown}
	}
	return clean
}
