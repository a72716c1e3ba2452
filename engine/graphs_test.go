package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// world is a machine in memory, which records what was done to it and when.
type world struct {
	mu          sync.Mutex
	clock       int
	made        map[int]bool
	first, last map[int]int // the clock at a resource's first and last call
	refreshes   map[int]int
	// over has the addresses whose turns have ended. The second look at the end of a run is no part of those.
	over map[string]bool
}

var worlds sync.Map // by name, since a resource is made from its arguments alone

func (w *world) touch(id int, change func()) {
	runtime.Gosched()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clock++
	if !w.over[fmt.Sprint("step.s", id)] {
		w.last[id] = w.clock
	}
	if w.first[id] == 0 {
		w.first[id] = w.clock
	}
	change()
}

func (w *world) follow(e event.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over[e.Address] = e.Type == event.ResourceFinished
}

// step is a resource type for the world.
type step struct {
	World string `arg:"world,early"`
	ID    int    `arg:"id,early"`
	Lane  string `arg:"lane,early"`
	Fails bool   `arg:"fails"`
}

func (s *step) world() *world {
	w, _ := worlds.Load(s.World)
	return w.(*world)
}

func (s *step) Relations(resource.Known) resource.Relations {
	return resource.Relations{Lane: resource.Lane(s.Lane), Claims: []resource.Claim{{Thing: resource.Unit.Named(fmt.Sprint(s.ID))}}}
}

func (s *step) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return s.PlanRefresh(ctx, h, nil)
}

func (s *step) PlanRefresh(_ context.Context, _ *host.Reader, causes []resource.Cause) (changes []resource.Change, _ error) {
	w := s.world()
	add := func(summary string, do func()) {
		work := job(func() error {
			if s.Fails {
				return errors.New("as planned")
			}
			w.touch(s.ID, do)
			return nil
		})
		change := resource.Change{Summary: summary, Action: summary == "refresh", Batch: work}
		if lane := resource.Lane(s.Lane); lane == resource.Alone || lane == resource.Paths {
			change.Apply = func(context.Context, *host.Writer) error { return work() }
			change.Batch = nil
		}
		changes = append(changes, change)
	}
	w.touch(s.ID, func() {
		if !w.made[s.ID] {
			add("make", func() { w.made[s.ID] = true })
		}
	})
	if causes != nil {
		add("refresh", func() { w.refreshes[s.ID]++ })
	}
	return changes, nil
}

type job func() error

func (job) Run(_ context.Context, _ *host.Writer, all []resource.Batch) (errs []error) {
	for _, member := range all {
		errs = append(errs, member.(job)())
	}
	return errs
}

// spec is a random resource. Its edges lead only to lower ranks, so there is no cycle.
type spec struct {
	step
	rank           int
	made, parallel bool
	require, watch []int
}

func (s spec) after() []int { return slices.Sorted(slices.Values(slices.Concat(s.require, s.watch))) }

func randomGraph(random *rand.Rand, name string) (specs []spec, text string) {
	lanes := []resource.Lane{resource.Alone, resource.Paths, resource.Packages, resource.Services}
	lane := resource.Alone
	density := random.Float64() * 0.2
	for id, rank := range random.Perm(1 + random.IntN(40)) {
		if random.IntN(4) == 0 { // lanes come in runs, so that there are stages to share
			lane = lanes[random.IntN(len(lanes))]
		}
		specs = append(specs, spec{
			step: step{World: name, ID: id, Lane: string(lane), Fails: random.IntN(25) == 0},
			rank: rank, made: random.IntN(2) == 0, parallel: random.IntN(8) == 0,
		})
	}
	args := make([]map[string][]string, len(specs))
	for i := range args {
		args[i] = map[string][]string{}
	}
	for i := range specs {
		for j, other := range specs {
			if other.rank >= specs[i].rank || random.Float64() > density {
				continue
			}
			kind := "require"
			list := &specs[i].require
			if random.IntN(2) == 0 {
				kind = "watch"
				list = &specs[i].watch
			}
			*list = append(*list, j)
			if random.IntN(2) == 0 {
				args[i][kind] = append(args[i][kind], fmt.Sprint("step.s", j))
			} else {
				args[j][kind+"_in"] = append(args[j][kind+"_in"], fmt.Sprint("step.s", i))
			}
		}
	}
	for i, s := range specs {
		text += fmt.Sprintf("step \"s%d\" {\nworld = %q\nid = %d\nlane = %q\nfails = %t\nparallel = %t\n", i, name, i, s.Lane, s.Fails, s.parallel)
		for kind, refs := range args[i] {
			text += fmt.Sprintf("%s = [%s]\n", kind, strings.Join(refs, ", "))
		}
		text += "}\n"
	}
	return specs, text
}

// expect works out, in the plainest way, the order and the outcome that the design calls for.
func expect(specs []spec) (order []int, status map[int]event.Status, refreshes map[int]int) {
	status = map[int]event.Status{}
	refreshes = map[int]int{}
	var visit func(id int)
	visit = func(id int) {
		if status[id] != "" {
			return
		}
		s := specs[id]
		blocked := false
		for _, before := range s.after() {
			visit(before)
			blocked = blocked || status[before] == event.Failed || status[before] == event.Skipped
		}
		refreshed := slices.ContainsFunc(s.watch, func(other int) bool { return status[other] == event.Changed })
		order = append(order, id)
		switch {
		case blocked:
			status[id] = event.Skipped
		case s.made && !refreshed:
			status[id] = event.OK
		case s.Fails:
			status[id] = event.Failed
		default:
			status[id] = event.Changed
			if refreshed {
				refreshes[id] = 1
			}
		}
	}
	for id := range specs {
		visit(id)
	}
	return order, status, refreshes
}

// A deadlock shows as the test's timeout, with the seed in the name of the goroutine's test.
func TestRandomGraphs(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			specs, text := randomGraph(rand.New(rand.NewPCG(seed, 0)), t.Name())
			w := &world{made: map[int]bool{}, refreshes: map[int]int{}}
			for id, s := range specs {
				w.made[id] = s.made
			}
			worlds.Store(t.Name(), w)
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			run := func(plan bool) *event.Report {
				w.first = map[int]int{}
				w.last = map[int]int{}
				w.over = map[string]bool{}
				report := Run(t.Context(), Source{Path: dir, Types: []*resource.Type{resource.Define[step]("step")}},
					Settings{Plan: plan, StateDir: filepath.Join(dir, "state")}, Hooks{Events: w.follow}).Report
				if len(report.Diagnostics) > 0 || len(report.Resources) != len(specs) {
					t.Fatalf("%d of %d resources ran: %+v", len(report.Resources), len(specs), report.Diagnostics)
				}
				return report
			}

			order, status, refreshes := expect(specs)
			plan := run(true)
			applied := run(false)
			for i, id := range order {
				got := applied.Resources[i]
				if got.Address != fmt.Sprint("step.s", id) || got.Status != status[id] || w.refreshes[id] != refreshes[id] {
					t.Fatalf("place %d has %s, %s, with %d refreshes; want step.s%d, %s, with %d",
						i, got.Address, got.Status, w.refreshes[id], id, status[id], refreshes[id])
				}
				if applied.Success && !slices.Equal(plan.Resources[i].Changes, got.Changes) {
					t.Errorf("the plan for %s was %v, but apply did %v", got.Address, plan.Resources[i].Changes, got.Changes)
				}
			}
			checkTiming(t, w, specs, order)
			if again := run(false); again.Summary.Changed > 0 || (applied.Success && len(again.Owed) > 0) {
				t.Errorf("the second run gave %+v, and owes %v", again.Summary, again.Owed)
			}
		})
	}
}

// checkTiming sees that no two resources overlapped, or swapped, unless they were free to.
func checkTiming(t *testing.T, w *world, specs []spec, order []int) {
	t.Helper()
	for i, later := range order {
		fence := false // whether something between the two keeps them apart
		for _, earlier := range slices.Backward(order[:i]) {
			a := specs[earlier]
			b := specs[later]
			inOrder := !a.parallel && !b.parallel
			fence = fence || (inOrder && (a.Lane != b.Lane || a.Lane == ""))
			mustFollow := (inOrder && fence) || slices.Contains(b.after(), earlier)
			if mustFollow && w.first[later] != 0 && w.first[later] < w.last[earlier] {
				t.Errorf("s%d began before s%d had ended", later, earlier)
			}
		}
	}
}
