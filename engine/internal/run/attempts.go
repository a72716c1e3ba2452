package run

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A command is done only if it was seen to succeed. From its start until then the journal has its
// attempt: its process, so that a later run can wait for it, and the guards that what it leaves may
// deceive.

const (
	// maxUnseenEnds is how often in a row a command is started whose end nobody sees, as when it reboots the machine.
	maxUnseenEnds = 2
	// guardLimit bounds the look at a command's guards after it has failed, when its own time may be up.
	guardLimit = 30 * time.Second
)

// adoptAttempts finds the nodes that earlier runs have left attempts of, also under another address.
func (r *runner) adoptAttempts() error {
	r.attempted = map[*graph.Node]*sync.Mutex{}
	for _, a := range r.Journal.Attempts() {
		n := r.ledger.byAddress[a.Address]
		if n == nil {
			n = r.renamed(a)
		}
		if n == nil {
			if err := r.dropIfSpent(a); err != nil {
				return err
			}
			continue
		}
		r.attempted[n] = &sync.Mutex{}
		if former := a.Address; former != n.Address {
			a.Address = n.Address
			if err := errors.Join(r.Journal.SetAttempt(a), r.Journal.Settle(former)); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropIfSpent forgets an attempt that has nothing more to tell.
func (r *runner) dropIfSpent(a journal.Attempt) error {
	if a.Guards != nil || (a.Process != nil && a.Process.IsRunning()) {
		return nil
	}
	return r.Journal.Settle(a.Address)
}

// renamed returns the node that runs what an attempt ran, and has no attempt of its own, or nil.
func (r *runner) renamed(a journal.Attempt) *graph.Node {
	for _, n := range r.Graph.Nodes {
		if _, hasOwn := r.Journal.Attempt(n.Address); !hasOwn && a.Fingerprint != "" && fingerprint(n) == a.Fingerprint {
			return n
		}
	}
	return nil
}

// awaitCommand waits for n's command if an earlier run has left it running, and records how it has ended.
func (r *runner) awaitCommand(ctx context.Context, n *graph.Node) outcome {
	lock := r.attempted[n]
	if lock == nil {
		return outcome{}
	}
	lock.Lock()
	defer lock.Unlock()
	a, open := r.Journal.Attempt(n.Address)
	if !open || a.Process == nil {
		return outcome{}
	}
	if a.Process.IsRunning() {
		what := fmt.Sprintf("an earlier run has left %s running, as process %d", n.Address, a.Process.PID)
		if r.Plan {
			return outcome{deferReason: what}
		}
		event.Note(ctx, what+"; waiting for it to end")
		if err := a.Process.Await(ctx); err != nil {
			return failure(fmt.Errorf("%s: %w", what, err))
		}
		r.Host.Touch()
	}
	receipt := a.Receipt
	if !r.Plan {
		defer func() { _ = os.Remove(receipt) }() // or else the cache is pruned of it
	}
	written, _ := os.ReadFile(receipt) // without it, its end is not known
	code, err := strconv.Atoi(strings.TrimSpace(string(written)))
	judge, canJudge := n.Early.(resource.Judge)
	isKnown := err == nil && canJudge
	if a.Guards == nil || (isKnown && judge.Succeeded(code)) {
		return failure(r.Journal.Settle(n.Address))
	}
	a.Process = nil
	a.Receipt = ""
	a.Failed = isKnown
	return failure(r.Journal.SetAttempt(a))
}

// track runs a turn's command as an attempt.
func (r *runner) track(ctx context.Context, t *turn, run func(context.Context) error) error {
	earlier, _ := r.Journal.Attempt(t.node.Address)
	a := journal.Attempt{Address: t.node.Address, Fingerprint: fingerprint(t.node), Tries: 1}
	if !earlier.Failed {
		a.Tries += earlier.Tries
	}
	for _, g := range t.node.Guards {
		if guards, _ := g.Resolve(); canSayDone(guards) { // it has been asked, which reports any error
			a.Guards = append(a.Guards, journal.Guard{Digest: digestOf(guards)})
		}
	}
	if a.Guards != nil {
		receipt, err := r.Journal.CachePath("exit-" + rand.Text())
		if err != nil {
			return err
		}
		a.Receipt = receipt
		defer func() { _ = os.Remove(receipt) }() // or else the cache is pruned of it
	}
	started := func(p host.ProcessID) error {
		a.Process = &p
		return r.Journal.SetAttempt(a)
	}
	err := run(host.WithTracker(ctx, host.Tracker{Started: started, Receipt: a.Receipt}))
	switch {
	case err == nil || errors.Is(err, resource.ErrUnchanged):
		if journalErr := r.Journal.Settle(a.Address); journalErr != nil {
			return journalErr
		}
		return err
	case a.Process == nil: // it has not begun, and so has left nothing
		return err
	}
	return errors.Join(err, r.noteFailure(ctx, t, a))
}

// canSayDone reports whether guards look for the result of the work, and not for its conditions.
func canSayDone(g config.Guards) bool {
	return g.Creates != nil || (g.Unless != nil && g.Unless.Program != nil)
}

// noteFailure records which guards a failed command has deceived, and says so if its own are among them.
func (r *runner) noteFailure(ctx context.Context, t *turn, a journal.Attempt) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), guardLimit)
	defer cancel()
	r.Host.Touch()
	a.Process = nil
	a.Receipt = ""
	a.Failed = true
	a.Guards = nil
	var deceived error
	for _, g := range t.node.Guards {
		guards, _ := g.Resolve() // as in track
		record := journal.Guard{Digest: digestOf(guards)}
		if g.Address != t.node.Address { // the rest of the module may yet satisfy them
			if canSayDone(guards) {
				a.Guards = append(a.Guards, record)
			}
			continue
		}
		if o := r.askEach(ctx, t, guards, guardSettings(t)); o.ended() {
			record.Sizes = r.sizesOf(guards.Creates)
			a.Guards = append(a.Guards, record)
			deceived = fmt.Errorf("it is not done, whatever its guards now say; if you finish its work by hand, give the next run --forget %s",
				host.ShellQuote(a.Address))
		}
	}
	if a.Guards == nil {
		return r.Journal.Settle(a.Address)
	}
	return errors.Join(deceived, r.Journal.SetAttempt(a))
}

func digestOf(g config.Guards) string {
	texts := slices.Clone(g.Creates)
	for _, test := range []*config.Test{g.OnlyIf, g.Unless} {
		text := ""
		if test != nil && test.Program != nil {
			text = test.Program.String()
		}
		texts = append(texts, text)
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// sizesOf returns the size of each path, or -1 for what is no file.
func (r *runner) sizesOf(paths []string) (sizes []int64) {
	for _, path := range paths {
		size := int64(-1)
		if info, err := r.Host.Stat(path); err == nil && info.Kind == host.File {
			size = info.Size
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// deceiver returns the attempt, by one of the nodes, that may have deceived these guards, or nil.
// A file that has another size by now is no longer what that attempt left.
func (r *runner) deceiver(nodes []*graph.Node, guards config.Guards) *journal.Attempt {
	for _, n := range nodes {
		a, _ := r.Journal.Attempt(n.Address)
		for _, g := range a.Guards {
			if g.Digest == digestOf(guards) && (g.Sizes == nil || slices.Equal(g.Sizes, r.sizesOf(guards.Creates))) {
				return &a
			}
		}
	}
	return nil
}

// overrule decides about a turn whose guards, with the outcome o, would pass over work that an attempt left unfinished.
func (r *runner) overrule(ctx context.Context, t *turn, a *journal.Attempt, o outcome, onlyIf func() outcome) outcome {
	how := "failed"
	if !a.Failed {
		how = "was cut off"
	}
	remedy := "if its work is done, give the next run --forget " + host.ShellQuote(a.Address)
	if !a.Failed && a.Tries >= maxUnseenEnds {
		return failure(fmt.Errorf("%s was cut off %d times in a row, so it is not started again; %s", a.Address, a.Tries, remedy))
	}
	// What onlyif asks for may be what makes it safe to run.
	allowed := onlyIf()
	switch {
	case allowed.status == event.Skipped && a.Failed:
		return failure(fmt.Errorf("%s failed when it last ran, and cannot run again since %s; %s", a.Address, allowed.reason, remedy))
	case !allowed.ended():
		event.Note(r.listening(ctx, t), fmt.Sprintf("%s %s when it last ran, so it does not count that %s", a.Address, how, o.reason))
	}
	return allowed
}

// attemptedWithin returns the nodes with an earlier attempt that a module's guard applies to, in order.
func (r *runner) attemptedWithin(g *config.Guard) (nodes []*graph.Node) {
	for n := range r.attempted {
		if slices.Contains(n.Guards, g) {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *graph.Node) int { return a.Position - b.Position })
	return nodes
}
