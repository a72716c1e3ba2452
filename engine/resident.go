package engine

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine/internal/graph"
	"trueup/engine/internal/journal"
	"trueup/engine/internal/run"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// RepairCommand is what the report and the history call a repair.
const RepairCommand = "repair"

// Resident is states that stay loaded: they have one full run, and then any number of checks and repairs.
// Those use the facts and outputs of the full run. It does one thing at a time.
type Resident struct {
	*States
	src       Source
	byAddress map[string]*graph.Node
	// open has the nodes whose latest turn has failed, or was held back by another's.
	open map[*graph.Node]bool
	// spent has the unguarded commands that have run, or were not to.
	spent map[*graph.Node]bool
}

// LoadResident loads states that are to stay. They are nil if any diagnostic is an error.
func LoadResident(src Source) (*Resident, []diag.Diagnostic) {
	states, diags := Load(src)
	if states == nil {
		return nil, diags
	}
	r := &Resident{States: states, src: src, byAddress: map[string]*graph.Node{}, open: map[*graph.Node]bool{}, spent: map[*graph.Node]bool{}}
	for _, n := range states.graph.Nodes {
		r.byAddress[n.Address] = n
	}
	return r, diags
}

// Pass says what one run of resident states is to do.
type Pass struct {
	// Drifted, if set, makes it a repair of these resources and of what reacts to them.
	Drifted []string
	// Held has the resources to leave alone, each with the reason.
	Held map[string]string
	// Again means that the states have been applied, so that their unguarded commands run only if they are
	// owed a refresh or are among the Unfinished.
	Again      bool
	Unfinished []string
	// FollowsUndo means that the states have not changed since an undo, so what that has brought back is not pruned.
	FollowsUndo bool
	// GivesWay means that somebody has applied other states or values since these changed, so nothing is pruned.
	GivesWay bool
	// Retries means that the states have not changed since a repair of them was rolled back.
	Retries bool
	// OwnUnit is the unit that this process is, if any, and Started is when that began. To stop or restart
	// it, a run would wait for itself, so it leaves that to the caller.
	OwnUnit string
	Started host.Instant
	// Proceed, if set, is asked once the run has the lock. If it says no, nothing is done or recorded.
	Proceed func() bool
}

// OwnUnitReason is why a run skips the unit that it is itself.
const OwnUnitReason = "a watch does not stop or restart its own unit within a run"

const afterHeldReason = "it depends on what was taken back"

// Passed is how a run of resident states has ended.
type Passed struct {
	Outcome
	// ID is that of its record, if it has one.
	ID string
	// Declined means that Proceed said no, and HasBegun that the resources have had their turns.
	Declined, HasBegun bool
}

// Run applies, plans or repairs the states.
func (r *Resident) Run(ctx context.Context, pass Pass, settings Settings, hooks Hooks) Passed {
	ended := make(chan Passed, 1)
	outcome := unlessOverrun(ctx, settings, hooks, func(hooks Hooks) Outcome {
		passed := r.run(ctx, pass, settings, hooks)
		ended <- passed
		return passed.Outcome
	})
	if outcome.Dir == "" {
		return Passed{Outcome: outcome}
	}
	return <-ended
}

func (r *Resident) run(ctx context.Context, pass Pass, settings Settings, hooks Hooks) (passed Passed) {
	s := newSession(settings, hooks, false)
	defer s.Host.Close()
	s.use(r.src)
	s.Leave = r.leaver(pass)
	s.Owning.IsRoutine = pass.Again || pass.FollowsUndo
	s.Owning.IsHeld = len(pass.Held) > 0 || pass.GivesWay
	s.isWatch = true
	s.isRoutine = pass.Again || pass.Retries
	if pass.Drifted != nil { // a repair brings nothing new, and must be quick
		s.Owning = run.Owning{}
	}
	s.begin = func() (bool, error) {
		passed.Declined = pass.Proceed != nil && !pass.Proceed()
		if passed.Declined {
			return false, nil
		}
		passed.ID = s.Journal.RunID()
		if pass.Drifted == nil {
			return true, nil
		}
		s.Report.Command = RepairCommand
		s.Targets = pass.Drifted
		s.Journal.MarkRepair()
		s.Nodes = s.Graph.Only(s.Graph.WithReactions(r.nodes(pass.Drifted), func(n *graph.Node) bool { return r.open[n] }))
		return true, r.renew(s.Nodes)
	}
	if err := s.runStates(ctx, r.States); err != nil {
		s.Report.Fail("Cannot "+s.Report.Command, errors.New(r.config.Secrets.Scrub(err.Error())))
	}
	s.conclude(ctx)
	for _, result := range s.Report.Resources {
		if n := r.byAddress[result.Address]; n != nil {
			r.open[n] = result.Status == event.Failed || result.Blocked || result.Reason == afterHeldReason
			r.spent[n] = r.spent[n] || (run.IsUnguarded(n) && (!r.open[n] || pass.hasRun(n)))
		}
	}
	passed.Outcome = s.Outcome
	passed.HasBegun = len(s.Report.Resources) > 0 || (s.Report.Success && !passed.Declined)
	return passed
}

func (r *Resident) nodes(addresses []string) (nodes []*graph.Node) {
	for _, address := range addresses {
		if n := r.byAddress[address]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (r *Resident) renew(nodes []*graph.Node) error {
	for _, n := range nodes {
		if err := n.Renew(); err != nil {
			return err
		}
		if considerate, ok := n.Early.(resource.Considerate); ok {
			considerate.SetDeclared(r.graph.Declared(n))
		}
	}
	return nil
}

func (r *Resident) leaver(pass Pass) run.Leaver {
	afterHeld := map[*graph.Node]bool{}
	for _, n := range r.graph.WithDependants(r.nodes(slices.Collect(maps.Keys(pass.Held)))) {
		afterHeld[n] = true
	}
	return func(n *graph.Node, debts []journal.Debt) string {
		switch {
		case pass.Held[n.Address] != "":
			return pass.Held[n.Address]
		case pass.wouldEndItself(n, debts):
			return OwnUnitReason
		case debts != nil || !n.Traits.RunsOnRefresh || n.Gates != nil:
		case pass.Drifted != nil && !slices.Contains(pass.Drifted, n.Address) && !r.open[n]:
			return "nothing that it watches has changed"
		case pass.hasRun(n) && run.IsUnguarded(n):
			return "it has no guard, and has run"
		case afterHeld[n]:
			return afterHeldReason
		}
		return ""
	}
}

func (p Pass) hasRun(n *graph.Node) bool { return p.Again && !slices.Contains(p.Unfinished, n.Address) }

func (p Pass) wouldEndItself(n *graph.Node, debts []journal.Debt) bool {
	if p.OwnUnit == "" || n.Thing == nil || *n.Thing != resource.Unit.Named(p.OwnUnit) {
		return false
	}
	isNew := func(d journal.Debt) bool { return d.Done == nil || !d.Done.Before(p.Started.Uptime) }
	return n.Removal || slices.ContainsFunc(debts, isNew)
}

// Check says of each resource, in the order that they run, whether it is as declared: one that is not has
// changed or failed. It takes no lock and writes nothing. observe returns who is told what a resource looks at.
func (r *Resident) Check(ctx context.Context, dir statedir.Dir, addresses []string, observe func(address string) host.Observer) ([]event.Result, error) {
	current := &switchedObserver{}
	setup := run.Setup{Types: r.src.Types, Config: r.config, Graph: r.graph, Forecast: &host.Forecast{}}
	setup.Plan = true
	setup.Events = func(event.Event) {}
	setup.Host = host.Machine{Forecast: setup.Forecast, Observer: current}.NewReader()
	defer setup.Host.Close()
	r.config.StopAt(host.Stopped(ctx))

	setup.Nodes = r.nodes(addresses)
	slices.SortFunc(setup.Nodes, func(a, b *graph.Node) int { return a.Position - b.Position })
	r.graph.Only(setup.Nodes)
	var err error
	setup.Journal, err = journal.Peek(dir, setup.Host)
	if err == nil {
		err = r.renew(setup.Nodes)
	}
	if err != nil {
		return nil, errors.New(r.config.Secrets.Scrub(err.Error()))
	}
	return run.Check(ctx, setup, func(n *graph.Node) { current.to = observe(n.Address) }), nil
}

// switchedObserver passes on what it is told to the Observer of the resource whose turn it is.
type switchedObserver struct{ to host.Observer }

func (s *switchedObserver) Path(path string, content bool) {
	if s.to != nil {
		s.to.Path(path, content)
	}
}

func (s *switchedObserver) Unit(name string) {
	if s.to != nil {
		s.to.Unit(name)
	}
}

// Name is what the history calls the states.
func (r *Resident) Name() string { return r.name }

// CanDrift lists the resources that are worth a check.
func (r *Resident) CanDrift() (addresses []string) {
	for _, n := range r.graph.Nodes {
		if run.CanDrift(n) && !r.graph.IsOverruled(n) {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

// Addresses lists the resources, whether they are on or off.
func (r *Resident) Addresses() []string { return slices.Collect(maps.Keys(r.byAddress)) }

// IsCommand reports whether a resource is a command.
func (r *Resident) IsCommand(address string) bool {
	n := r.byAddress[address]
	return n != nil && n.Traits.RunsOnRefresh
}

// IsRead reports whether others use a resource's outputs, which only a full run works out anew.
func (r *Resident) IsRead(address string) bool {
	n := r.byAddress[address]
	return n != nil && n.Read
}

// Unfinished lists the resources whose latest turn has failed, or was held back by another's. An
// unguarded command is among them only if it has never succeeded.
func (r *Resident) Unfinished() (addresses []string) {
	for _, n := range r.graph.Nodes {
		if r.open[n] && !r.spent[n] {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

// Concerned lists the resources whose work a run has taken back, and all that depend on them. A unit that
// has failed is not among them while it has its file: it is to be kept running, and its own checks decide whether it can.
func (r *Resident) Concerned(taken TakenBack) (addresses []string) {
	nodes := r.nodes(taken.Addresses)
	paths := map[resource.Thing]bool{}
	for _, path := range taken.Paths {
		paths[resource.Path.Named(path)] = true
		nodes = append(nodes, r.graph.Claimants(resource.Path.Named(path))...)
	}
	for _, n := range r.graph.Nodes {
		if slices.ContainsFunc(n.Edits, func(t resource.Thing) bool { return paths[t] }) {
			nodes = append(nodes, n)
		}
	}
	for _, n := range r.graph.WithDependants(nodes) {
		if run.CanDrift(n) && !r.graph.IsOverruled(n) && !taken.sparesUnit(n) {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

func (t TakenBack) sparesUnit(n *graph.Node) bool {
	if n.Thing == nil || n.Thing.Kind != resource.Unit || !slices.Contains(t.Failed, n.Address) {
		return false
	}
	return !slices.ContainsFunc(t.Paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil && filepath.Base(path) == n.Thing.Name && !strings.HasSuffix(filepath.Dir(path), ".wants")
	})
}
