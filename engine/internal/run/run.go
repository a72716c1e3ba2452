// Package run is the executor. It works the graph's stages from a ready queue and gives each
// resource its turn: gates, guards, plan, journal, apply, verify. A plan is the same walk with a
// forecast in place of the changes.
package run

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	// maxStages bounds how many threads of parallel = true run at once.
	maxStages = 64
	// pathWorkers is well above the number of cores, since files mostly wait for the disk.
	pathWorkers = 16
)

// Options describe one run.
type Options struct {
	Config *config.Config
	Graph  *graph.Graph
	// Nodes are those to run, in order, with their dependencies.
	Nodes   []*graph.Node
	Host    *host.Reader
	Journal *journal.Journal
	Plan    bool
	Allow   []resource.Consent
	// Rebooted lists the resources that the machine has just been rebooted for.
	Rebooted []string
	// BeforeChanges, if set, is called before the first change. It may ask the run to stop.
	BeforeChanges func()
	// Image, if set, is filled in by a bake.
	Image *resource.Image
	// Emit is called for one event at a time.
	Emit func(event.Event)
}

type runner struct {
	Options
	stopRequested func() bool
	writer        *host.Writer // nil in a plan
	forecast      *forecast    // nil unless this is a plan
	selected      map[*graph.Node]bool
	finished      []atomic.Pointer[turn] // by position
	ledger        ledger
	// reboot holds the address of a resource that has called for one. Nothing starts after that.
	reboot atomic.Pointer[string]

	announcement sync.Once
	announced    atomic.Bool

	emitMu sync.Mutex
	// verdicts holds a func() verdict for each module's guard, which is asked only once.
	verdicts sync.Map
	// rollbackMu lets one rollback happen at a time, and guards stale.
	rollbackMu sync.Mutex
	stale      map[*graph.Node]bool
}

// Run takes every node through its turn, and fills in the report's resources and debts.
func Run(ctx context.Context, opts Options, report *event.Report) {
	r := &runner{
		Options: opts, stopRequested: func() bool { return host.Stopping(ctx) }, finished: make([]atomic.Pointer[turn], len(opts.Graph.Nodes)),
		selected: make(map[*graph.Node]bool, len(opts.Nodes)), stale: map[*graph.Node]bool{},
	}
	for _, n := range r.Nodes {
		r.selected[n] = true
	}
	r.ledger = newLedger(r.Graph, r.Journal)
	started := event.New(event.RunStarted)
	started.Command = report.Command
	started.Total = len(r.Nodes)
	r.emit(started)

	ahead, cancel := context.WithCancel(ctx)
	var anticipation sync.WaitGroup
	anticipation.Go(func() { r.anticipate(ahead) })
	defer anticipation.Wait()
	defer cancel()

	if r.Plan {
		// One at a time, so that what counts as "pending before this" does not depend on timing.
		r.forecast = newForecast()
		for _, n := range r.Nodes {
			t := r.begin(n)
			t.plan(ctx)
			t.finish()
		}
	} else {
		r.writer = host.NewWriter(r.Host, r.Journal)
		r.work(ctx, graph.Stages(r.Nodes))
		r.rollbackMu.Lock()
		r.refreshStale(ctx)
		r.rollbackMu.Unlock()
	}

	interrupted := 0
	for _, n := range r.Nodes {
		t := r.outcome(n)
		report.Resources = append(report.Resources, t.result)
		report.Diagnostics = append(report.Diagnostics, t.warnings...)
		if t.interrupted {
			interrupted++
		}
	}
	if interrupted > 0 {
		report.Diagnostics = append(report.Diagnostics, diag.Diagnostic{
			Severity: diag.Error, Summary: "Interrupted",
			Detail: fmt.Sprintf("The run was asked to stop, and left %d of %d resources undone.", interrupted, len(r.Nodes)),
		})
	}
	if r.Host.IsImage() {
		if err := r.closeImage(); err != nil {
			report.Diagnostics = append(report.Diagnostics, diag.Failure("Cannot close the journal", err)...)
		}
	}
	report.Owed = r.unpaid()
	if !r.stopRequested() {
		report.Reboot = r.rebootFor()
	}
}

// anticipate is of use only until the first change, which outdates all that has been asked.
func (r *runner) anticipate(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	slots := make(chan struct{}, pathWorkers)
	for _, n := range r.Nodes {
		if early, ok := n.Early.(resource.Anticipator); ok && !n.Off && !r.Host.IsImage() && r.Host.Untouched() && ctx.Err() == nil {
			slots <- struct{}{}
			all.Go(func() {
				early.Anticipate(ctx, r.Host)
				<-slots
			})
		}
	}
}

func (r *runner) rebootFor() string {
	if address := r.reboot.Load(); address != nil {
		return *address
	}
	return ""
}

// work runs each stage once all that it waits for are done.
func (r *runner) work(ctx context.Context, stages []*graph.Stage) {
	var ready []*graph.Stage
	for _, s := range stages {
		if s.Waits == 0 {
			ready = append(ready, s)
		}
	}
	done := make(chan *graph.Stage)
	for running := 0; running > 0 || len(ready) > 0; running-- {
		for ; running < maxStages && len(ready) > 0; running, ready = running+1, ready[1:] {
			go func(s *graph.Stage) {
				r.runStage(ctx, s)
				done <- s
			}(ready[0])
		}
		for _, next := range (<-done).Next {
			next.Waits--
			if next.Waits == 0 {
				ready = append(ready, next)
			}
		}
	}
}

func (r *runner) runStage(ctx context.Context, s *graph.Stage) {
	switch {
	case s.Lane == resource.Alone || len(s.Nodes) == 1:
		for _, n := range s.Nodes {
			t := r.begin(n)
			t.apply(ctx)
			t.finish()
		}
	case s.Lane == resource.Paths:
		r.runSideBySide(ctx, s.Nodes)
	default:
		r.runTogether(ctx, s.Nodes)
	}
}

// runSideBySide overlaps whole turns, and still reports them in order.
func (r *runner) runSideBySide(ctx context.Context, nodes []*graph.Node) {
	var (
		taken    atomic.Int64
		mu       sync.Mutex
		over     = make([]*turn, len(nodes))
		reported int
		workers  sync.WaitGroup
	)
	for range min(pathWorkers, len(nodes)) {
		workers.Go(func() {
			for i := int(taken.Add(1) - 1); i < len(nodes); i = int(taken.Add(1) - 1) {
				t := r.begin(nodes[i])
				t.apply(ctx)
				mu.Lock()
				for over[i] = t; reported < len(nodes) && over[reported] != nil; reported++ {
					over[reported].finish()
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
}

// runTogether plans every node, merges their work, and then verifies them all at once.
func (r *runner) runTogether(ctx context.Context, nodes []*graph.Node) {
	var all, active []*turn
	for _, n := range nodes {
		t := r.begin(n)
		all = append(all, t)
		if t.admit(ctx) {
			t.assess(t.noting(ctx))
			if !t.over() {
				active = append(active, t)
			}
		}
	}
	if slices.ContainsFunc(active, func(t *turn) bool { return t.changes != nil }) {
		r.announce()
	}
	r.execute(ctx, active)
	var checks sync.WaitGroup
	for _, t := range active {
		checks.Go(func() { t.confirm(t.noting(ctx)) })
	}
	checks.Wait()
	for _, t := range all {
		t.conclude(ctx)
		t.finish()
	}
}

// announce calls BeforeChanges unless that has been done, and reports whether it had to wait for it.
func (r *runner) announce() bool {
	if r.BeforeChanges == nil || r.announced.Load() || r.stopRequested() {
		return false
	}
	r.announcement.Do(r.BeforeChanges)
	r.announced.Store(true)
	return true
}

// outcome returns the turn of a node that is over, or nil.
func (r *runner) outcome(n *graph.Node) *turn { return r.finished[n.Position].Load() }

func (r *runner) emit(e event.Event) {
	r.emitMu.Lock()
	defer r.emitMu.Unlock()
	r.Emit(e)
}

func (r *runner) scrub(text string) string { return r.Config.Secrets.Scrub(text) }
