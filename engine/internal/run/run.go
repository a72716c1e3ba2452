// Package run is the executor. It works the graph's stages from a ready queue and gives each
// resource its turn: gates, guards, plan, journal, apply, verify. A plan is the same walk with a
// forecast in place of the changes.
//
// A turn is a sequence of steps. Each returns an outcome, and the next is taken only if that has not
// ended the turn. apply.go and plan.go have the two sequences; a bake and a rollback add steps to the first.
package run

import (
	"context"
	"errors"
	"fmt"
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

// Setup is all that one run works with.
type Setup struct {
	Settings
	Hooks
	// Types are all that there are, whether or not the states use them.
	Types  []*resource.Type
	Config *config.Config
	Graph  *graph.Graph
	// Nodes are those to run, in order, with their dependencies.
	Nodes   []*graph.Node
	Host    *host.Reader
	Journal *journal.Journal
	// Forecast is the one that Host looks through. Only a plan has one.
	Forecast *host.Forecast
	// Baking leaves out whatever needs the running machine.
	Baking bool
	// Stranded are the resources that the bake of this machine's image could not make, although they hold a secret.
	Stranded []string
	// Reviewer is set if Review is.
	Reviewer *Reviewer
	// Leave, if set, can keep a resource from its turn.
	Leave Leaver
	// Owning is zero for a run that owns nothing.
	Owning Owning
	// LoadParts loads the parts of a composite.
	LoadParts func(parts resource.Parts) (*config.Config, *graph.Graph, error)
}

type runner struct {
	Setup
	writer    *host.Writer // nil in a plan
	forecast  *forecast    // nil unless this is a plan
	selected  map[*graph.Node]bool
	finished  []atomic.Pointer[finished] // by position
	ledger    ledger
	exposures exposures
	// owner is nil for a run that owns nothing.
	owner *owner
	// composite is the one whose parts these nodes are, if they are, and passedOn are its debts.
	composite *graph.Node
	passedOn  []journal.Debt
	// attempted has a lock for each node whose command an earlier run has not seen succeed.
	attempted map[*graph.Node]*sync.Mutex

	// askToStop makes a stop request for this run.
	askToStop func()
	// reboot holds the address of a resource that has called for one. Nothing starts after that.
	reboot atomic.Pointer[string]

	announcement  sync.Once
	announced     atomic.Bool
	recordChanges func() error

	emitMu sync.Mutex
	// moduleGuards holds a func() answer for each module's guard, which is asked only once.
	moduleGuards sync.Map
	rollbacks    rollbacks
	image        imageAccount
	fileSecrets  fileSecrets
}

// Run takes every node through its turn, and adds the results and the debts to the report. For a
// bake, it returns what is in the image.
func Run(ctx context.Context, setup Setup, report *event.Report) Image {
	ctx, askToStop := host.WithStop(resource.WithMemos(ctx, setup.Journal))
	r := newRunner(setup, askToStop)
	if err := r.oweWhatWasBaked(ctx); err != nil {
		report.Fail("Cannot read what the bake has left", err)
		return Image{}
	}
	r.ledger = newLedger(r.Graph, r.Journal)
	r.owner = r.newOwner()
	if err := r.adoptAttempts(); err != nil {
		report.Fail("Cannot take over the commands of an earlier run", err)
		return Image{}
	}

	started := event.New(event.RunStarted)
	started.Command = report.Command
	started.Total = len(r.Nodes)
	r.emit(started)

	r.exposures = r.findExposures(ctx)
	stopPrefetching := r.startPrefetching(ctx)
	defer stopPrefetching()
	if r.Plan {
		r.planAll(ctx)
	} else {
		r.applyAll(ctx)
	}

	if r.owner != nil {
		if err := r.closeRecord(ctx, report); err != nil {
			report.Fail("Cannot keep the record of what is owned", errors.New(r.scrub(err.Error())))
		}
	}
	r.addResults(report)
	if r.Baking {
		if err := r.closeImage(ctx); err != nil {
			report.Fail("Cannot close the journal", err)
		}
	}
	report.Owed = r.unpaid()
	if !host.Stopping(ctx) {
		report.Reboot = r.rebootFor()
	}
	return r.image.Image
}

func newRunner(setup Setup, askToStop func()) *runner {
	r := &runner{
		Setup:     setup,
		askToStop: askToStop,
		finished:  make([]atomic.Pointer[finished], len(setup.Graph.Nodes)),
		selected:  make(map[*graph.Node]bool, len(setup.Nodes)),
	}
	r.rollbacks.stale = map[*graph.Node]bool{}
	r.recordChanges = func() error { return nil }
	if r.RecordChanges != nil {
		r.recordChanges = sync.OnceValue(r.RecordChanges)
	}
	r.image.Files = map[string]bool{}
	for _, n := range r.Nodes {
		r.selected[n] = true
	}
	if r.Plan {
		r.forecast = newForecast(r.Forecast, r.Host)
	} else {
		r.writer = host.NewWriter(r.Host, r.Journal)
	}
	return r
}

func (r *runner) addResults(report *event.Report) {
	interrupted := 0
	for _, n := range r.Nodes {
		f := r.finishedTurn(n)
		report.Resources = append(report.Resources, f.result)
		report.Diagnostics = append(report.Diagnostics, f.warnings...)
		if f.interrupted {
			interrupted++
		}
	}
	if r.owner != nil {
		report.Resources = append(report.Resources, r.owner.pruner.results...)
		report.Diagnostics = append(report.Diagnostics, r.owner.pruner.warnings...)
	}
	if interrupted > 0 {
		report.Diagnostics = append(report.Diagnostics, diag.Diagnostic{
			Severity: diag.Error,
			Summary:  "Interrupted",
			Detail:   fmt.Sprintf("The run was asked to stop, and left %d of %d resources undone.", interrupted, len(r.Nodes)),
		})
	}
}

// startPrefetching has resources ask their slow questions ahead of their turns, and returns how to end that.
func (r *runner) startPrefetching(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	slots := make(chan struct{}, pathWorkers)
	all.Go(func() {
		for _, n := range r.Nodes {
			// The first change outdates all that has been asked.
			if r.Baking || !r.Host.Untouched() || ctx.Err() != nil {
				return
			}
			if prefetcher, ok := n.Early.(resource.Prefetcher); ok {
				slots <- struct{}{}
				all.Go(func() {
					prefetcher.Prefetch(ctx, r.Host)
					<-slots
				})
			}
		}
	})
	return func() {
		cancel()
		all.Wait()
	}
}

func (r *runner) rebootFor() string {
	if address := r.reboot.Load(); address != nil {
		return *address
	}
	return ""
}

// announce calls BeforeChanges unless that has been done, and reports whether it had to wait for it.
func (r *runner) announce(ctx context.Context) bool {
	if r.BeforeChanges == nil || r.announced.Load() || host.Stopping(ctx) {
		return false
	}
	r.announcement.Do(func() {
		if r.BeforeChanges(r.Journal.Dir()) != nil {
			r.askToStop()
		}
	})
	r.announced.Store(true)
	return true
}

// finishedTurn returns the record of a node whose turn is over, or nil.
func (r *runner) finishedTurn(n *graph.Node) *finished { return r.finished[n.Position].Load() }

func (r *runner) emit(e event.Event) {
	r.emitMu.Lock()
	defer r.emitMu.Unlock()
	r.Events(e)
}

func (r *runner) scrub(text string) string { return r.Config.Secrets.Scrub(text) }
