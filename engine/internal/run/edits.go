package run

import (
	"context"
	"errors"
	"slices"
	"sync"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// startAgain plans and makes a turn's changes anew for as long as they fail because something else has
// written to a file that they edit. The diff and the backup are then of what is really replaced.
func (r *runner) startAgain(ctx context.Context, t *turn, o outcome) outcome {
	for tries := 0; errors.Is(o.err, host.ErrStale) && tries < host.MaxRereads; tries++ {
		event.Note(ctx, o.err.Error()+"; starting again")
		o = o.then(r.propose(ctx, t))
		o = r.executeTogether(ctx, []*turn{t}, []outcome{o})[0]
	}
	return o
}

// lockEdits waits until no other turn edits the same files, so that parallel ones do not keep making
// each other start again.
func (r *runner) lockEdits(t *turn) (unlock func()) {
	var paths []string
	for _, thing := range t.node.Edits {
		// A turn that may wait for its neighbours must hold nothing that they need.
		if thing.Kind == resource.Path && t.awaitEarlier == nil {
			paths = append(paths, thing.Name)
		}
	}
	slices.Sort(paths)
	var held []*sync.Mutex
	for _, path := range slices.Compact(paths) {
		lock := host.Shared(r.Host, path, func() *sync.Mutex { return &sync.Mutex{} })
		lock.Lock()
		held = append(held, lock)
	}
	return func() {
		for _, lock := range held {
			lock.Unlock()
		}
	}
}
