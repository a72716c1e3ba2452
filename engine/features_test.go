package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// These tests draw random states that use guards, gates, late values and facts, and run them on a
// machine in memory. Their type has a schema of plain data, with no tagged struct behind it.

// machine is a set of named values, such as "r3" for a thing and "r3 started" for its process.
type machine struct {
	mu     sync.Mutex
	values map[string]string
}

func (m *machine) get(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[name]
}

func (m *machine) set(name, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values[name] = value
}

// The roles that an item can have.
const (
	roleFile    = "file"
	roleService = "service"
	roleDevice  = "device"
	roleCommand = "command"
	roleProbe   = "probe"
	roleBroken  = "broken"
)

// item is both the resource and its binding.
type item struct {
	machine *machine
	args    map[string]string
}

func itemType(m *machine) *resource.Type {
	args := []resource.Field{
		{Name: "name", Type: cty.String, Label: true, Early: true},
		{Name: "role", Type: cty.String, Early: true, Enum: []string{roleFile, roleService, roleDevice, roleCommand, roleProbe, roleBroken}},
		{Name: "value", Type: cty.String, Default: "plain"},
	}
	return &resource.Type{
		Name:    "item",
		Args:    func() []resource.Field { return args },
		Outputs: func() []resource.Field { return []resource.Field{{Name: "out", Type: cty.String}} },
		New:     func() resource.Binding { return &item{machine: m, args: map[string]string{}} },
	}
}

func (i *item) Set(name string, arg resource.Argument) error {
	i.args[name] = arg.Text
	return nil
}

func (i *item) Resource() resource.Resource { return i }

func (i *item) Output(string) cty.Value { return cty.StringVal("from " + i.args["name"]) }

func (i *item) Same(name string, other resource.Binding) bool {
	return i.args[name] == other.(*item).args[name]
}

func (i *item) Traits() resource.Traits {
	role := i.args["role"]
	return resource.Traits{Observes: role == roleProbe, RunsOnRefresh: role == roleCommand, NeedsRunningMachine: role == roleDevice}
}

func (i *item) Relations(resource.Known) resource.Relations {
	kind := resource.Kind("item")
	switch i.args["role"] {
	case roleCommand, roleProbe:
		return resource.Relations{}
	case roleService:
		kind = resource.Unit
	}
	return resource.Relations{Claims: []resource.Claim{{Thing: kind.Named(i.args["name"])}}}
}

func (i *item) change(summary, name, value string) resource.Change {
	return resource.Change{Summary: summary, Apply: func(context.Context, *host.Writer) error {
		if i.args["role"] == roleBroken {
			return errors.New("as planned")
		}
		i.machine.set(name, value)
		return nil
	}}
}

func (i *item) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return i.PlanRefresh(ctx, h, nil)
}

func (i *item) PlanRefresh(_ context.Context, _ *host.Reader, causes []resource.Cause) (changes []resource.Change, _ error) {
	name := i.args["name"]
	value := i.args["value"]
	switch i.args["role"] {
	case roleProbe:
		return nil, nil
	case roleCommand:
		run := i.change("run", name, value)
		run.Action = true
		run.Opaque = true
		return []resource.Change{run}, nil
	}
	if i.machine.get(name) != value {
		changes = append(changes, i.change("set", name, value))
	}
	if i.args["role"] == roleService && (i.machine.get(name+" started") == "" || causes != nil) {
		start := i.change("start", name+" started", "yes")
		start.Action = true
		start.NeedsRunningMachine = true
		changes = append(changes, start)
	}
	return changes, nil
}

// drawing is random states, and the machine that they find.
type drawing struct {
	random *rand.Rand
	text   strings.Builder
	before map[string]string
	// earlier are the references that a later block may have an edge to, and probes those that it may read.
	earlier, probes []string
	// onFail has the targets of each block that has an onfail.
	onFail map[string][]string
}

func (d *drawing) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func (d *drawing) pick(from ...string) string { return from[d.random.IntN(len(from))] }

func (d *drawing) arg(name, value string) { fmt.Fprintf(&d.text, "  %s = %s\n", name, value) }

func draw(seed uint64, withFailures bool) *drawing {
	d := &drawing{random: rand.New(rand.NewPCG(seed, 1)), before: map[string]string{}, onFail: map[string][]string{}}
	for id := range 2 + d.random.IntN(14) {
		name := fmt.Sprint("r", id)
		fmt.Fprintf(&d.text, "item %q {\n", name)
		switch {
		case d.earlier != nil && d.oneIn(10):
			d.drawStep(name)
		case d.oneIn(7):
			d.drawProbe(name)
		default:
			d.drawState(name, withFailures)
		}
		d.text.WriteString("}\n")
	}
	return d
}

// drawStep draws a block that acts only before another's change, or after its failure.
func (d *drawing) drawStep(name string) {
	gate := d.pick("prereq", "onfail")
	target := d.pick(d.earlier...)
	d.arg("role", `"file"`)
	d.arg(gate, "["+target+"]")
	if gate == "onfail" {
		d.onFail["item."+name] = []string{target}
	}
}

func (d *drawing) drawProbe(name string) {
	d.arg("role", `"probe"`)
	if d.earlier != nil && d.oneIn(2) {
		d.arg("require", "["+d.pick(d.earlier...)+"]")
	}
	d.probes = append(d.probes, "item."+name+".out")
}

func (d *drawing) drawState(name string, withFailures bool) {
	role := d.pick(roleFile, roleFile, roleFile, roleService, roleDevice, roleCommand, roleCommand)
	if withFailures && d.oneIn(15) {
		role = roleBroken
	}
	d.arg("role", `"`+role+`"`)
	if role != roleCommand && d.oneIn(3) {
		d.before[name] = "plain"
	}
	if d.oneIn(3) {
		d.arg("value", d.pick(append([]string{"fact.hostname"}, d.probes...)...))
	}
	for _, edge := range []string{"require", "watch", "onchanges"} {
		if d.earlier != nil && d.oneIn(4) {
			d.arg(edge, "["+d.pick(d.earlier...)+", "+d.pick(d.earlier...)+"]")
		}
	}
	if d.oneIn(4) {
		tests := []string{"true", "false", `["true"]`, `["false"]`, `fact.hostname != ""`}
		for _, probe := range d.probes {
			tests = append(tests, probe+` != ""`, probe+` == ""`)
		}
		d.arg(d.pick("onlyif", "unless"), d.pick(tests...))
	}
	if d.oneIn(8) {
		d.arg("when", d.pick("false", `fact.hostname != ""`, `fact.hostname == ""`, `fact.mode == "live"`))
	} else if d.oneIn(12) {
		d.arg("for_each", `[for name in [fact.hostname] : "only" if name != ""]`)
		d.arg("name", `"`+name+`-${each.key}"`)
	}
	d.earlier = append(d.earlier, "item."+name)
}

// trial is a machine as the drawing has it, with a state directory of its own.
type trial struct {
	t       *testing.T
	dir     string
	machine *machine
}

func (d *drawing) newTrial(t *testing.T) *trial {
	t.Helper()
	tr := &trial{t: t, dir: t.TempDir(), machine: &machine{values: maps.Clone(d.before)}}
	if err := os.WriteFile(filepath.Join(tr.dir, "main.hcl"), []byte(d.text.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	return tr
}

func (tr *trial) run(plan, bake bool) *event.Report {
	tr.t.Helper()
	src := Source{Path: tr.dir, Types: []*resource.Type{itemType(tr.machine)}, Bake: bake}
	settings := Settings{Plan: plan, StateDir: filepath.Join(tr.dir, "state")}
	report := Run(tr.t.Context(), src, settings, Hooks{Events: func(event.Event) {}}).Report
	if len(report.Diagnostics) > 0 {
		tr.t.Fatalf("the run has diagnostics: %+v", report.Diagnostics)
	}
	return report
}

func forEachDrawing(t *testing.T, withFailures bool, check func(t *testing.T, d *drawing)) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			d := draw(seed, withFailures)
			check(t, d)
			if t.Failed() {
				t.Logf("the machine had %v, and the states were:\n%s", d.before, &d.text)
			}
		})
	}
}

func TestPlanListsWhatApplyDoes(t *testing.T) {
	for name, bake := range map[string]bool{"apply": false, "bake": true} {
		t.Run(name, func(t *testing.T) {
			forEachDrawing(t, false, func(t *testing.T, d *drawing) {
				tr := d.newTrial(t)
				plan := tr.run(true, bake)
				if !maps.Equal(tr.machine.values, d.before) {
					t.Fatalf("the plan has changed the machine to %v", tr.machine.values)
				}
				comparePlan(t, plan, tr.run(false, bake))
			})
		})
	}
}

// comparePlan wants the same changes, except that a plan may list a start that only a deferred change calls for.
func comparePlan(t *testing.T, plan, applied *event.Report) {
	t.Helper()
	for i, did := range applied.Resources {
		said := plan.Resources[i]
		if said.Status == event.Deferred || len(said.Changes)+len(did.Changes) == 0 {
			continue
		}
		if plan.Summary.Deferred > 0 && len(said.Changes) == 2 && len(did.Changes) == 1 {
			said.Changes = said.Changes[:1]
		}
		if said.Status != did.Status || !slices.Equal(said.Changes, did.Changes) {
			t.Errorf("%s was planned as %s %v (%s), but was %s %v (%s)",
				did.Address, said.Status, said.Changes, said.Reason, did.Status, did.Changes, did.Reason)
		}
	}
}

func TestBakeThenApplyEqualsApply(t *testing.T) {
	forEachDrawing(t, false, func(t *testing.T, d *drawing) {
		plain := d.newTrial(t)
		plain.run(false, false)

		clone := d.newTrial(t)
		clone.run(false, true)
		for name := range clone.machine.values {
			if strings.HasSuffix(name, " started") {
				t.Errorf("the bake has %s", name)
			}
		}
		clone.run(false, false)
		if !maps.Equal(clone.machine.values, plain.machine.values) {
			t.Errorf("a bake and an apply give\n%v\nbut an apply alone gives\n%v", clone.machine.values, plain.machine.values)
		}
	})
}

func TestOnFailRunsOnlyAfterAFailure(t *testing.T) {
	forEachDrawing(t, true, func(t *testing.T, d *drawing) {
		report := d.newTrial(t).run(false, false)
		for _, result := range report.Resources {
			targets, gated := d.onFail[result.Address]
			targetFailed := slices.ContainsFunc(report.Resources, func(r event.Result) bool {
				block, _, _ := strings.Cut(r.Address, "[")
				return r.Status == event.Failed && slices.Contains(targets, block)
			})
			if gated && targetFailed != (result.Status == event.Changed) {
				t.Errorf("%s is %s, and whether its target failed is %t", result.Address, result.Status, targetFailed)
			}
		}
	})
}
