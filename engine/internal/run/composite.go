package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// compositeTurn implements resource.Turn. Its parts have a runner of their own, which shares the
// journal and the forecast, and owes their changes to the composite's watchers.
type compositeTurn struct {
	r *runner
	t *turn
	// changes are those that it has made, or would. They have only their words.
	changes     []resource.Change
	live        []resource.Change
	deferReason string
	isDoing     bool
}

// compose gives a composite its turn. Unless that is dry, its outcome has the changes as made.
func (r *runner) compose(ctx context.Context, t *turn, composite resource.Composite) outcome {
	if err := r.keepCompositeToPlan(ctx, t); err != nil {
		return outcome{proposal: &proposal{}, err: err}
	}
	c := &compositeTurn{r: r, t: t}
	err := composite.TakeTurn(ctx, c)
	o := outcome{proposal: &proposal{live: c.live}, err: err}
	switch {
	case !c.IsDry():
		o.made = r.describe(t, c.changes)
	case err == nil && c.deferReason != "" && c.changes == nil:
		return o.end(event.Deferred, c.deferReason)
	default:
		o.proposal.changes = c.changes
		o.deferReason = c.deferReason
	}
	return o
}

func (c *compositeTurn) Host() *host.Reader { return c.r.Host }

func (c *compositeTurn) IsDry() bool { return c.r.Plan || c.t.looksAhead }

func (c *compositeTurn) IsRefreshed() bool {
	return slices.ContainsFunc(c.t.debts, func(d journal.Debt) bool { return !d.OnChanges })
}

func (c *compositeTurn) Pending() string {
	return cmp.Or(c.t.trail.pending, c.r.forecast.latestChange())
}

func (c *compositeTurn) Defer(reason string) { c.deferReason = cmp.Or(c.deferReason, reason) }

func (c *compositeTurn) Do(ctx context.Context, work func() ([]event.ChangeReport, error)) error {
	finish := func(bool) error { return nil }
	if !c.IsDry() {
		var err error
		finish, err = c.begin(ctx)
		if err != nil {
			return err
		}
	}
	c.isDoing = true
	made, err := work()
	c.isDoing = false
	for _, change := range made {
		c.changes = append(c.changes, resource.Change{Summary: change.Summary, Diff: change.Diff, Opaque: true})
	}
	return errors.Join(err, finish(made != nil))
}

// begin journals what work of an unknown outcome will owe, and returns how to close that.
func (c *compositeTurn) begin(ctx context.Context) (finish func(hasChanged bool) error, err error) {
	r := c.r
	r.announce(ctx)
	work, err := r.journalWork(ctx, c.t, nil)
	return func(hasChanged bool) error {
		r.Host.Touch()
		if hasChanged {
			work.begun++
			work.history.Beyond = []string{r.scrub(c.changes[len(c.changes)-1].Summary)}
		}
		return r.closeWork(work)
	}, err
}

func (c *compositeTurn) Run(ctx context.Context, parts resource.Parts) (results []event.Result, err error) {
	inner, err := c.runnerOf(ctx, parts)
	if err != nil {
		return nil, err
	}
	switch {
	case c.t.looksAhead || (parts.Dry && !c.r.Plan):
		inner.lookAtAll(ctx)
	case c.r.Plan:
		inner.planAll(ctx)
	default:
		inner.applyAll(ctx)
	}
	for _, n := range inner.Nodes {
		f := inner.finishedTurn(n)
		results = append(results, f.result)
		c.t.warnings = append(c.t.warnings, f.warnings...)
		if !c.isDoing {
			c.adopt(f)
		}
	}
	c.r.noteParts(c.t, inner.Reviewer, results)
	if !c.t.looksAhead && !parts.Dry {
		inner.declareParts(ctx)
	}
	if c.r.Baking {
		c.r.image.add(inner.image.Image)
	}
	return results, nil
}

// adopt makes the outcome of a part the composite's.
func (c *compositeTurn) adopt(f *finished) {
	for _, change := range f.result.Changes {
		c.changes = append(c.changes, resource.Change{Summary: change.Summary, Diff: change.Diff, Opaque: f.trail.opaque != ""})
	}
	if f.result.Status == event.Deferred {
		c.Defer(f.result.Reason)
	}
	if f.result.Unbaked {
		c.live = append(c.live, resource.Change{Summary: f.result.Address})
	}
	c.t.output = cmp.Or(f.result.Output, c.t.output)
}

func (c *compositeTurn) runnerOf(ctx context.Context, parts resource.Parts) (*runner, error) {
	r := c.r
	setup := r.Setup
	var err error
	setup.Config, setup.Graph, err = r.LoadParts(parts)
	if err != nil {
		return nil, err
	}
	setup.Nodes = setup.Graph.Nodes
	setup.Reviewer = r.forParts(parts.Dir)
	setup.Events = func(e event.Event) {
		if e.Type == event.Progress || e.Type == event.Transfer || e.Type == event.OutputLines {
			e.Address = c.t.node.Address
			r.emit(e)
		}
	}
	inner := r.innerRunner(ctx, setup)
	inner.composite = cmp.Or(r.composite, c.t.node)
	for _, n := range inner.Nodes {
		if _, isOpen := r.Journal.Attempt(n.Address); isOpen {
			inner.attempted[n] = &sync.Mutex{}
		}
		if !c.IsDry() && !c.isDoing {
			n.Watchers = append(n.Watchers, c.t.node.Watchers...)
		}
	}
	for _, edge := range c.t.node.Watchers {
		inner.ledger.byKey[edge.Node.Key] = edge.Node
	}
	for _, debt := range c.t.debts {
		if parts.Refresh && (!debt.OnChanges || !c.IsRefreshed()) {
			debt.OnChanges = false
			debt.Via = "watch"
			inner.passedOn = append(inner.passedOn, debt)
		}
	}
	return inner, nil
}

// innerRunner returns a runner for other nodes, whose work is part of this one's.
func (r *runner) innerRunner(ctx context.Context, setup Setup) *runner {
	if r.BeforeChanges != nil {
		setup.BeforeChanges = func(statedir.Dir) error {
			r.announce(ctx)
			return nil
		}
	}
	inner := newRunner(setup, r.askToStop)
	inner.forecast = r.forecast
	inner.recordChanges = r.recordChanges
	inner.owner = r.owner
	inner.ledger = newLedger(setup.Graph, r.Journal)
	inner.ledger.strays = nil
	inner.attempted = map[*graph.Node]*sync.Mutex{}
	return inner
}

// lookAtAll finds what each node is about to change, and leaves no trace of that.
func (r *runner) lookAtAll(ctx context.Context) {
	for _, n := range r.Nodes {
		t := newTurn(n)
		r.finish(r.close(t, r.lookAt(ctx, t)))
	}
}

// lookAt ends a turn with what it is about to change.
func (r *runner) lookAt(ctx context.Context, t *turn) outcome {
	o := r.lookAheadAt(ctx, t)
	switch {
	case o.ended():
		return o
	case o.changes() == nil:
		return o.end(event.OK, "")
	}
	o.made = r.describe(t, o.changes())
	return o.end(event.Changed, "")
}

func (a *imageAccount) add(other Image) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.Copy(a.Files, other.Files)
	a.Fetched = append(a.Fetched, other.Fetched...)
}
