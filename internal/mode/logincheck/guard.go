// Package logincheck is the host's side of a push that must not shut its user out. Before the first
// change it notes all that a login depends on, and arms a timer. If any of that has changed, and no new
// login proves that it still works, it is taken back.
//
// It looks at the machine, not at the states, so it also sees what a command or a package has done.
package logincheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"trueup/engine"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

// Grace is how long a host waits for a new login, once a run has ended or died, or the host has booted.
const Grace = time.Minute

// Dir is where a check keeps its files. Whoever has its lock may change them; a run has it from its first change to its end.
type Dir string

// In returns the Dir within the private directory that a push lands in.
func In(landing string) Dir { return Dir(filepath.Join(landing, "login-check")) }

const (
	pendingName   = "pending.json"
	refreshesName = "refreshes.jsonl"
	outcomeName   = "outcome.json"
)

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// pending is a check that is under way. It is a stored format.
type pending struct {
	statedir.Header
	// Pushes are the ids of those that it is for. One that finds a check under way joins it.
	Pushes   []string     `json:"pushes"`
	StateDir statedir.Dir `json:"state_dir"`
	Sender   string       `json:"sender"`
	Before   look         `json:"before"`
	// After is how the last run has left things, and Ended is when. They are unset while it runs.
	After *look     `json:"after,omitempty"`
	Ended time.Time `json:"ended,omitzero"`
}

// Outcome is how a check has ended. It is a stored format.
type Outcome struct {
	statedir.Header
	Pushes []string `json:"pushes"`
	// TakenBack is false if a login has proved the changes.
	TakenBack bool `json:"taken_back"`
	// Done has a line for each step of the taking back, and Failed for each that has failed.
	Done   []string `json:"done,omitempty"`
	Failed []string `json:"failed,omitempty"`
}

func (d Dir) lock(ctx context.Context) (io.Closer, error) {
	for {
		lock, err := d.tryLock()
		if !errors.Is(err, statedir.ErrLocked) {
			return lock, err
		}
		if err := host.Sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (d Dir) tryLock() (io.Closer, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	return statedir.TryLockIn(string(d))
}

// pending returns nil if no check is under way.
func (d Dir) pending() (*pending, error) {
	var p pending
	if found, err := statedir.Read(d.path(pendingName), &p); !found {
		return nil, err
	}
	return &p, nil
}

// OutcomeOf returns how a push's check has ended, or nil if it has not, or there was nothing to prove.
func (d Dir) OutcomeOf(push string) *Outcome {
	var o Outcome
	if found, _ := statedir.Read(d.path(outcomeName), &o); !found || !slices.Contains(o.Pushes, push) { // a damaged one tells nothing
		return nil
	}
	return &o
}

// disarm ends the check under way. A timer that finds none ends too.
func (d Dir) disarm() error {
	if err := os.Remove(d.path(pendingName)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return errors.Join(statedir.Sync(string(d)), os.RemoveAll(d.path(refreshesName)), removeBootUnit())
}

func (d Dir) finish(p *pending, o *Outcome) error {
	o.Pushes = p.Pushes
	return errors.Join(statedir.Write(d.path(outcomeName), o), d.disarm())
}

// conclude notes how a run has left things. If a login depends on nothing that differs, that ends the check.
func (d Dir) conclude(ctx context.Context, p *pending) (changed []Area, _ error) {
	if p.After != nil {
		return p.Before.differences(p.After), nil
	}
	p.After = p.Before.again(ctx)
	p.Ended = time.Now()
	changed = p.Before.differences(p.After)
	if changed == nil {
		return nil, d.disarm()
	}
	return changed, statedir.Write(d.path(pendingName), p)
}

// Guard watches over one run of a push.
type Guard struct {
	dir  Dir
	push string
	// held and check are set once it is armed.
	held  io.Closer
	check *pending

	mu        sync.Mutex
	refreshes *statedir.Log[engine.Refresh]
}

// AwaitOthers waits for the end of a check that is another person's or another account's, since our login
// proves nothing of theirs. It calls waiting if there is one.
func (d Dir) AwaitOthers(ctx context.Context, push, sender string, waiting func()) error {
	p, err := d.pending()
	if p == nil || slices.Contains(p.Pushes, push) {
		return err
	}
	h := host.NewReader()
	defer h.Close()
	own, err := ownLogin(ctx, h, Credentials{})
	if err != nil || (p.Sender == sender && p.Before.Login.User.Name == own.User.Name) {
		return err
	}
	waiting()
	_, err = d.Await(ctx)
	return err
}

// Join returns the guard for a run of the push with the given id. If a check of ours is under way, as after a
// reboot, it stops the timer until this run is over, and then needs a proof for both.
func (d Dir) Join(ctx context.Context, push string) (*Guard, error) {
	g := &Guard{dir: d, push: push}
	if p, err := d.pending(); p == nil {
		return g, err
	}
	held, err := d.lock(ctx)
	if err != nil {
		return nil, err
	}
	p, err := d.pending()
	if p == nil {
		return g, errors.Join(err, held.Close())
	}
	p.After = nil
	p.Ended = time.Time{}
	return g, g.hold(ctx, held, p)
}

// Waive ends a check that is under way, and takes nothing back.
func (d Dir) Waive(ctx context.Context) error {
	if _, err := os.Stat(d.path(pendingName)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	held, err := d.lock(ctx)
	if err != nil {
		return err
	}
	defer held.Close()
	return d.disarm()
}

// Arm must return before the run's first change. stateDir is the run's, and sender says who has pushed.
func (g *Guard) Arm(ctx context.Context, credentials Credentials, stateDir statedir.Dir, sender string) error {
	if g.held != nil {
		return nil
	}
	held, err := g.dir.lock(ctx)
	if err != nil {
		return err
	}
	before, err := firstLook(ctx, credentials)
	if err != nil {
		return errors.Join(err, held.Close())
	}
	return g.hold(ctx, held, &pending{StateDir: stateDir, Sender: sender, Before: *before})
}

func (g *Guard) hold(ctx context.Context, held io.Closer, p *pending) (err error) {
	p.Pushes = append(p.Pushes, g.push)
	err = statedir.Write(g.dir.path(pendingName), p)
	if err == nil {
		g.refreshes, err = statedir.OpenLog[engine.Refresh](g.dir.path(refreshesName))
	}
	if err == nil {
		err = g.dir.startTimer(ctx)
	}
	if err != nil {
		return errors.Join(err, held.Close())
	}
	g.held = held
	g.check = p
	return nil
}

// NoteRefresh keeps a watcher, in case its files are taken back.
func (g *Guard) NoteRefresh(r engine.Refresh) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refreshes != nil {
		_ = g.refreshes.Add(r) // sshd, the firewall and the network are refreshed without it too
	}
}

// Demand is a host's request for a new login.
type Demand struct {
	Changed []Area `json:"changed"`
	// Users are the other accounts that may take the place of the push's.
	Users []string `json:"users,omitempty"`
	// Ports are sshd's. Port is the one that the push came to, or 0 if that is not known.
	Ports []int `json:"ports,omitempty"`
	Port  int   `json:"port,omitempty"`
	// HostKeys are lines of .pub files, both from before the run and from after it.
	HostKeys []string `json:"host_keys,omitempty"`
}

// End starts the timer's minute, and returns nil if there is nothing to prove. loaded may be nil.
func (g *Guard) End(ctx context.Context, loaded *engine.States) (*Demand, error) {
	if g.held == nil {
		return nil, nil
	}
	defer g.held.Close()
	_ = g.refreshes.Close() // as in NoteRefresh
	changed, err := g.dir.conclude(ctx, g.check)
	if err != nil {
		err = fmt.Errorf("note how the run has left the host: %w", err)
	}
	if changed == nil {
		return nil, err
	}
	return demandFor(ctx, &g.check.Before, changed, loaded), err
}
