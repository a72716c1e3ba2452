package run

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	// maxStages bounds how many threads of parallel = true run at once.
	maxStages = 64
	// pathWorkers is well above the number of cores, since files mostly wait for the disk.
	pathWorkers = 16
)

// applyAll runs each stage once all that it waits for are done.
func (r *runner) applyAll(ctx context.Context) {
	var ready []*graph.Stage
	for _, s := range graph.Stages(r.Nodes) {
		if s.Waits == 0 {
			ready = append(ready, s)
		}
	}
	done := make(chan *graph.Stage)
	running := 0
	for running > 0 || len(ready) > 0 {
		for running < maxStages && len(ready) > 0 {
			s := ready[0]
			ready = ready[1:]
			running++
			go func() {
				r.runStage(ctx, s)
				done <- s
			}()
		}
		over := <-done
		running--
		for _, next := range over.Next {
			next.Waits--
			if next.Waits == 0 {
				ready = append(ready, next)
			}
		}
	}
	r.rollbacks.mu.Lock()
	defer r.rollbacks.mu.Unlock()
	r.checkBlocked(ctx)
	r.restoreLatePointees(ctx)
	r.refreshStale(ctx)
	r.finishTypes(ctx)
	r.failUndone(ctx)
	r.failOverridden(ctx)
}

func (r *runner) runStage(ctx context.Context, s *graph.Stage) {
	switch {
	case s.Lane == resource.Alone || len(s.Nodes) == 1:
		for _, n := range s.Nodes {
			r.pruneBefore(ctx, []*graph.Node{n})
			r.finish(r.apply(ctx, r.begin(n)))
		}
	case s.Lane == resource.Paths:
		for _, nodes := range s.Split(new(host.Forecast).RealNames) {
			r.runSideBySide(ctx, nodes)
		}
	default:
		r.pruneBefore(ctx, s.Nodes)
		r.applyTogether(ctx, s.Nodes, r.finish)
	}
}

// runSideBySide overlaps whole turns, and still reports them in order.
func (r *runner) runSideBySide(ctx context.Context, nodes []*graph.Node) {
	var (
		taken    atomic.Int64
		mu       sync.Mutex
		over     = make([]*finished, len(nodes))
		reported int
		advanced = sync.NewCond(&mu)
		workers  sync.WaitGroup
	)
	awaitEarlier := func(i int) {
		mu.Lock()
		defer mu.Unlock()
		for reported < i {
			advanced.Wait()
		}
	}
	report := func(i int, f *finished) {
		mu.Lock()
		defer mu.Unlock()
		over[i] = f
		for reported < len(nodes) && over[reported] != nil {
			r.finish(over[reported])
			reported++
		}
		advanced.Broadcast()
	}
	for range min(pathWorkers, len(nodes)) {
		workers.Go(func() {
			for {
				i := int(taken.Add(1) - 1)
				if i >= len(nodes) {
					return
				}
				t := r.begin(nodes[i])
				t.awaitEarlier = func() { awaitEarlier(i) }
				report(i, r.apply(ctx, t))
			}
		})
	}
	workers.Wait()
}

// applyTogether plans every node, merges their work, and then verifies them all at once. finish is given each turn that is over.
func (r *runner) applyTogether(ctx context.Context, nodes []*graph.Node, finish func(*finished)) {
	turns := make([]*turn, len(nodes))
	outcomes := make([]outcome, len(nodes))
	for i, n := range nodes {
		t := r.begin(n)
		turns[i] = t
		outcomes[i] = r.admit(ctx, t)
		if !outcomes[i].ended() {
			outcomes[i] = r.assess(r.listening(ctx, t), t, outcomes[i])
		}
	}
	if slices.ContainsFunc(outcomes, outcome.hasWork) {
		r.announce(ctx)
	}
	outcomes = r.executeTogether(ctx, turns, outcomes)
	var checks sync.WaitGroup
	for i, t := range turns {
		if !outcomes[i].ended() {
			checks.Go(func() { outcomes[i] = r.confirm(r.listening(ctx, t), t, outcomes[i]) })
		}
	}
	checks.Wait()
	for i, t := range turns {
		finish(r.conclude(ctx, t, outcomes[i]))
	}
}
