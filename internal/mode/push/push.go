// Package push runs states on other machines, over the user's own ssh. One connection to each host
// carries the binary, the states and that host's values there, and the run's events back.
package push

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"trueup/engine"
	"trueup/internal/compat/salt"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/input/bundle"
	"trueup/internal/input/sources"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

// Options describe one push.
type Options struct {
	Spec     job.Spec
	Settings engine.Settings
	// Hosts are as the user wrote them. With none, they are all of the inventory's.
	Hosts, Limits []string
	SSH           SSH
	// MayAsk means that there is a user at the terminal.
	MayAsk bool

	Parallel           int
	Batch, MaxFailures Share
	// BeforeHost and AfterHost are shell.
	BeforeHost, AfterHost string
	RebootTimeout         time.Duration
	// NoLoginCheck lets a host keep its changes without a new login.
	NoLoginCheck bool

	// Review is nil unless plans are saved or expected.
	Review *Review

	// Events is called for one event at a time.
	Events func(event.Event)
}

// Share is a number of hosts, or a percentage of them. It is a flag's value; the zero Share has not been given.
type Share struct {
	n              int
	percent, given bool
}

// Set implements pflag.Value.
func (s *Share) Set(text string) (err error) {
	text, s.percent = strings.CutSuffix(text, "%")
	s.n, err = strconv.Atoi(text)
	if err != nil || s.n < 0 || (s.percent && s.n > 100) {
		return errors.New("it is a number of hosts, or a percentage such as 25%")
	}
	s.given = true
	return nil
}

// Type implements pflag.Value.
func (*Share) Type() string { return "N" }

func (s *Share) String() string {
	if !s.given {
		return ""
	}
	if s.percent {
		return fmt.Sprint(s.n, "%")
	}
	return fmt.Sprint(s.n)
}

// of returns the number of hosts. It rounds down, so that no more hosts are at stake than was said.
func (s Share) of(total int) int {
	if s.percent {
		return total * s.n / 100
	}
	return s.n
}

type pusher struct {
	// salt is the Salt tree as it is here, if the states are one.
	salt *salt.Tree
	Options
	cwd      string
	rules    rules
	binaries binaries
	bundle   *bundle.Bundle
	fetched  []event.Fetched
	// sender asks git only once, and only for a push.
	sender func() engine.Sender
	emitMu sync.Mutex
}

func (p *pusher) emit(e event.Event) {
	p.emitMu.Lock()
	defer p.emitMu.Unlock()
	p.Events(e)
}

// Run pushes. A stop request in ctx lets each host finish its changes in progress; cancelling it ends
// those too. Whatever goes wrong is in the report.
func Run(ctx context.Context, opts Options) *report.Fleet {
	began := time.Now()
	p := &pusher{Options: opts}
	p.SSH.gate = &loginGate{}
	p.cwd, _ = os.Getwd() // without one, paths are shown whole
	p.binaries.warm()
	fleet := report.NewFleet(opts.Settings.Plan)
	store := job.NewCacheStore()
	defer store.Close()

	sessions, diags := host.UnlessStopped(ctx, func() ([]*session, []diag.Diagnostic) { return p.prepare(ctx, store) })
	fleet.Diagnostics = append(fleet.Diagnostics, diags...)
	if sessions != nil {
		var notes event.Report
		store.Describe(&notes)
		p.fetched = notes.Sources
		p.sender = sync.OnceValue(func() engine.Sender { return senderOf(p.Spec.Path, p.fetched) })
		p.SSH.Interactive = p.MayAsk && len(sessions) == 1
		if err := findSSH(); err != nil {
			fleet.Diagnostics = append(fleet.Diagnostics, diag.Failure("Cannot push", err)...)
		} else {
			p.roll(ctx, sessions, fleet)
			p.Review.keep(sessions, fleet)
		}
	}
	fleet.Conclude(time.Since(began))
	return fleet
}

// prepare does all that comes before the first connection. There are no sessions if any diagnostic is an error.
func (p *pusher) prepare(ctx context.Context, store *sources.Store) ([]*session, []diag.Diagnostic) {
	tree, diags := job.Open(ctx, p.Spec, store, p.SSH.Identities)
	if tree == nil {
		return nil, diags
	}
	hosts, err := tree.Inventory.Select(p.Hosts, p.Limits)
	if err != nil {
		return nil, append(diags, diag.Failure("No hosts to push to", err)...)
	}
	pace := inOrder
	if p.Settings.Plan {
		pace = atOnce
	}
	p.rules, err = p.rulesFor(tree.Inventory, hosts, pace)
	if err != nil {
		return nil, append(diags, diag.Failure("Cannot push", err)...)
	}
	packed, more := tree.Pack(ctx, store, p.packing(hosts))
	diags = append(diags, more...)
	if packed == nil {
		return nil, diags
	}
	p.bundle = packed.Bundle
	p.salt = tree.Salt
	p.Settings.MayMatchNothing = tree.Salt == nil // only its target can load a Salt tree
	var sessions []*session
	for i, h := range hosts {
		r := request{Entries: packed.Cargoes[i].Entries, Parcel: packed.Cargoes[i].Parcel, Settings: p.Settings}
		sessions = append(sessions, &session{pusher: p, host: h, request: r})
	}
	diags = append(diags, p.Review.assign(sessions)...)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	return sessions, diags
}

// localPath turns a path as a target shows it into the one that the user knows.
func (p *pusher) localPath(path string) string {
	return strings.TrimPrefix(p.bundle.Origin(path), p.cwd+"/")
}

// roll gives each host its turn.
func (p *pusher) roll(ctx context.Context, sessions []*session, fleet *report.Fleet) {
	started := event.New(event.PushStarted)
	started.Command = p.Settings.NewReport().Command
	started.Total = len(sessions)
	p.emit(started)

	turn := func(i int) report.HostStatus {
		result := sessions[i].run(ctx)
		sessions[i].result = report.Host{} // the fleet keeps it in less memory
		sessions[i].partial = nil
		fleet.Add(p.rules.names[i], result)
		return result.Status
	}
	takeTurns(ctx, p.rules, "the push was interrupted", turn, func(i int, why string) {
		fleet.Add(p.rules.names[i], report.Host{Report: p.Settings.NewReport(), Status: report.HostNotRun, Error: why})
	})
	fleet.SetOrder(p.rules.names)
}
